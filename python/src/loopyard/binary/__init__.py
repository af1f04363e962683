"""The way to a home on this machine, through the `loopyard` binary."""
