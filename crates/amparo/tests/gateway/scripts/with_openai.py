import sys
import time

import openai

client = openai.OpenAI(api_key="sk-x", base_url=sys.argv[1])
for case in sys.argv[2:]:
    try:
        stream = client.chat.completions.create(model=case, messages=[{"role": "user", "content": "Hi"}], stream=True)
        pieces = [(chunk.choices[0].delta.content, time.monotonic()) for chunk in stream]
        print(case, "".join(text for text, _ in pieces), "apart" if pieces[-1][1] - pieces[0][1] > 0.5 else "together")
    except openai.OpenAIError as error:
        print(case, type(error).__name__)
