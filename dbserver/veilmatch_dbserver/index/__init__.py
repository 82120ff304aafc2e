"""The search index: pages rearranged ahead of time into blocks.

It is a pure function of the pages.
"""
