"""What torch and the frameworks around it do, as data."""
