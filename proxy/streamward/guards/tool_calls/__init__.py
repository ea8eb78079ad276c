"""Tool calls: lifted out of text, put together from fragments, repaired, and held until they are whole.

The request's own tools (`tools`) are the evidence. Two guards use them:

- `lifter` turns call markup in the answer into calls, once the model has said that it meant them. `scanner` finds the
  markup, `grammar` reads it by the templates in the rules, and `markup` checks it against the request.
- `gate` holds every call to the end of the attempt. `review` says what is wrong with one, and repairs what has one
  reading. What remains is a flaw, which the model is told of once (`flaws`). Its new calls then take the places of the
  flawed ones (`corrections`).
"""
