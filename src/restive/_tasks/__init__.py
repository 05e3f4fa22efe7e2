"""Whole tasks: fit, plan, save and load. Tables and storage live only here."""
