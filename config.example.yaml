# streamward serve --config config.example.yaml
# streamward check --config config.example.yaml --model gpt-5
#
# Only `upstreams` is needed. Every other value that is not commented out is the default.
# Times are in seconds, and may be fractions. A relative path starts at this file's folder.

listen: 127.0.0.1:8741    # any address but loopback needs an access token: see `access`

upstreams:
  # The first upstream gets the client's own key, and requests that are not guarded (models, embeddings, files).
  main:
    url: https://api.openai.com/v1    # the base URL that the client used before

  # With no routes, further upstreams are tried in order when the one before fails.
  # Each also has a base URL of its own on the proxy, such as /to/spare/v1, which fails over only by a route.
  # spare:
  #   url: http://127.0.0.1:8000/v1
  #   provider: vllm            # whose rules apply, where the host does not tell (rules/providers.yaml)
  #   api: chat                 # what it speaks: chat, responses, messages or a list; other clients are translated
  #   api_key_env: SPARE_KEY    # the variable that holds this upstream's key
  #   key_header: Authorization # where that key goes; by default, where the provider reads it
  #   client_key: false         # true sends it the client's key, unless that key is another vendor's
  #   client_headers: [x-team]  # the client's headers that it gets, besides the protocol's own
  #   headers: {X-Title: my-app}    # in every request; ${NAME} in a quoted value stands for that variable
  #   context_window: 131072    # tokens; after a context overflow, only a target with a larger one is tried
  #   history: keep             # reasoning that the client sends back: keep, drop, rename, inline or require
  #   confirm_calls: true       # false lifts a call from the end of the text without asking the model if it meant it
  #   http2: false              # costs more CPU; for an upstream that needs it
  #   ca_file: private-ca.pem   # trusted besides the usual roots
  #   fields: {set: {top_k: 20}, drop: [store], rename: {max_completion_tokens: max_tokens}}    # in every request

  # Several URLs or keys make a pool. It spreads conversations over its members, and keeps each on one.
  # fleet:
  #   url: [http://10.0.0.1:8000/v1, http://10.0.0.2:8000/v1]
  #   api_key_file: fleet.key   # read again when it changes; like api_key_env, it may be a list

# The first route whose pattern fits the model wins. A model that fits none goes to the first upstream.
# A route may override any key of mode, guards, resume, resume_same_model, race, timeouts, retry and probe,
# and add its own rules.
# routes:
#   - model: ["gpt-*", "o3*"]
#     to: [main, {upstream: spare, model: qwen3, api: chat, context_window: 32768}]
#     timeouts: {idle: 20}
#   - model: "*"
#     to: main
#     mode: observe

mode: guard    # `observe` counts and logs what the guards would have done, and changes nothing

guards:
  errors: on        # retry, back off and fail over, by the class of the error
  probe: on         # after an opaque 5xx on a stream, ask once without streaming to learn the real error
  watchdogs: on     # race, and in the end close, an attempt that makes no progress
  think_tags: on    # move <think> blocks out of the answer
  repetition: on    # cut a runaway loop
  laps: on          # ask an agent that keeps repeating a call whether that helps; `stop` gives an error if it insists
  structured_output: on    # unwrap or correct an answer that is not the JSON which the request demands
  tool_calls: on    # hold each call until it is whole; `live` lets its fragments through as they come;
                    # `strict` gives an error for a call that is still broken after one more try
  mends: on         # when a provider refuses a request, mend it and send it again
  dropped_prompt: on  # mark a reply for which Ollama dropped part of the prompt; `strict` makes that an overflow error

resume: on    # carry on a cut answer; `ask` never uses a prefill; `off` ends the answer with an error
resume_same_model: false    # true never lets another model finish an answer

race: on    # after a long silence, start a second, billed attempt beside the first; a number sets that silence; or `off`

timeouts:
  # These three end an attempt. Unset, they are 900 or more, and an hour while the provider shows that it is at work.
  # A value that you set is exact. To recover sooner from a stall without ending anything, set `race` instead.
  # first_output: 300     # until the first text, reasoning or tool call
  # idle: 120             # between one piece of progress and the next; pings do not count
  # non_streamed: 1800    # for the whole of a reply that is not streamed
  connect: 10      # for making a connection
  hold: 15         # how long a silent provider's 200 is kept back, so that a failure can still be a real HTTP status
  heartbeat: 10    # the longest that a streaming client hears nothing

retry:
  attempts: 3      # upstream requests for each target
  total: 6         # and for the whole turn; every target gets at least one
  backoff: 0.5     # the first wait; it doubles, with jitter
  # max_wait: 20   # a longer Retry-After is not waited for; unset, it is 20, or 60 in all for a rate limit
  skip_after: 5    # failures in a row before a target is tried last
  skip_for: 30     # and for how long

probe:
  window: 60      # at most one probe in this time, for an upstream and model
  timeout: 600    # for its whole reply

rules: []    # your own rule files, consulted before the built-in ones (docs/rules.md)

# capture: incidents    # a folder that keeps each incident, with its prompt and answer, for `replay`; by default `off`

access:
  # token_env: MY_TOKEN     # the variable that holds the access token; by default STREAMWARD_TOKEN, if it is set
  allow_anonymous: false    # true allows an address other than loopback with no token
  origins: []               # web pages that may use the proxy, such as http://localhost:3000
  hosts: []                 # public names by which clients reach a proxy that has no token

limits:
  request_mb: 128     # a guarded request, after decompression
  event_mb: 64        # one event from a provider
  held_mb: 128        # what one turn (a client's request, with all its attempts) holds back
  total_held_mb: 1024 # what all turns hold back together
  retained_mb: 4      # what one turn keeps for a client that may reattach
  capture_mb: 256     # the most that the capture folder holds
  open_turns: 4096    # guarded requests in progress
  wasted_tokens: 1000000  # how many tokens may go on lost races and discarded attempts in a burst
  wasted_share: 0.1       # and what share of all tokens after that
  drain: 600          # how long open streams may go on after SIGTERM
  drain_notice: 10    # how long new requests are still served after it, while /readyz fails

# HTTPS interception, for clients that have no base URL to change (docs/interception.md).
# intercept:
#   port: 8742                               # for HTTPS_PROXY
#   hosts: [api.openai.com, "*.llm.corp"]    # the hosts to decrypt; by default the known providers
#   ca_dir: ~/.local/state/streamward        # where the CA is kept
