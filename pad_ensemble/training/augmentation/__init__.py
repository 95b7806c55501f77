"""Changing training views, so that a member learns the attack and not the capture."""
