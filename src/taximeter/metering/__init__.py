"""The one pipeline that every model call passes, and its two doors: the tap and the proxy."""
