from veilmatch_cli.main import main

main()
