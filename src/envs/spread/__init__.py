"""mpe2's simple_spread: N agents cover N landmarks in a plane, without colliding."""
