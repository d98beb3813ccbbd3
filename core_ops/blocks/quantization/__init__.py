"""The arithmetic of scales and zero points that is done when a call is prepared."""
