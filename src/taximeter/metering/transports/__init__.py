"""One module for each HTTP library, which hands that library's requests to a `Driver`.

requests and botocore are built on urllib3, aiobotocore on aiohttp, and `urllib.request` on `http.client`, so they need
no module of their own.
"""
