"""Times Stoker beside its peers, and checks that what it timed is right."""
