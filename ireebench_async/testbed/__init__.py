"""A throw-away lab of real adbd phones and real sshd hosts in Linux namespaces."""
