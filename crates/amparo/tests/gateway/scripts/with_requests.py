import sys

import requests

response = requests.request(sys.argv[1], sys.argv[2], data=sys.argv[3] or None)
print(response.status_code, response.headers["amparo-outcome"], response.text, end="")
