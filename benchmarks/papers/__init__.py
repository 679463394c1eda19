"""The experiments of Liu and Xu and of Lewis, Zhang and Raś, and those that test the discovery loop."""
