"""What each stage of a plan is given, and what it depends on."""
