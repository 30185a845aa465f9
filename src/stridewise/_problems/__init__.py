"""What a call computes, apart from how and where: a file for each family."""
