"""The one pipeline that every model call passes, from a transport in this process or from the proxy."""
