"""The accuracy of `audit`, `accept`, `similar` and `export` on a sample library."""
