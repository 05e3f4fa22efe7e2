"""The Gymnasium adapter. Only `restive.gym` imports it."""
