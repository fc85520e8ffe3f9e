"""What a value means, once, for dicts, frames and files."""
