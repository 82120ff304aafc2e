import { defineConfig } from "vite";

export default defineConfig({
  root: "page",
  build: {
    assetsInlineLimit: 0, // The content security policy allows no data URLs.
    chunkSizeWarningLimit: 1000,
    rolldownOptions: { input: ["page/index.html", "page/account.html"] },
  },
});
