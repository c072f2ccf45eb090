import sys

import stripe

client = stripe.StripeClient("sk_test_x", base_addresses={"api": sys.argv[1]}, max_network_retries=2)
for case in sys.argv[2:]:
    try:
        print(case, client.v1.payment_intents.create({"amount": 100, "currency": "usd", "description": case}).status)
    except stripe.StripeError as error:
        print(case, type(error).__name__)
