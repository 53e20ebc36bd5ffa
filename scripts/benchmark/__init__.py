"""The time that every interface takes, on given folders."""
