"""The compiled hot paths of the host, which runs users' code on the kernel. The rest is chaos/_hosting/."""
