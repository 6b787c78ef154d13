"""What follows from the pattern of transitions alone: reachability, components and quotients."""
