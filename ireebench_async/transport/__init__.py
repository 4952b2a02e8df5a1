"""Reaching a machine: local, adb and ssh behind one seam."""
