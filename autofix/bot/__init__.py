"""Turn findings into pull requests and reviews: git for the commits, httpx for the forge's API."""
