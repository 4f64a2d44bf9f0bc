# From `loopwarden demo --print-config --model-host demo`. These keys are public.
upstreams:
  scripted:
    base_url: http://demo:4102/v1
policies:
  coding:
    tools:
      deny:
      - delete_*
  release: {}
  research:
    watchers:
      check_in:
        after: 5
        every: 5
        action: ask
  support:
    tools:
      ask:
      - refund
  trial:
    mode: shadow
keys:
- name: coding
  sha256: a702f0ae3c6cb0b2883a8c5ee042b0135e2d5dc99770966eaed376b4e5e60c38
  policy: coding
  upstream: scripted
- name: release
  sha256: 0635d4b64d494b233612909619b6e1e7c600b83bb576185e0235d7bb0a39c690
  policy: release
  upstream: scripted
- name: research
  sha256: 94fe56ece68e5eb9115b1d05b58fa82b484396ee3db522193542218aabc76cf1
  policy: research
  upstream: scripted
- name: support
  sha256: 78a26bc81cff0a12be15004d4a718647b9b5d24aaf9c93d51dc8080416cce880
  policy: support
  upstream: scripted
- name: trial
  sha256: 8a9b42b6c366af9e589fe4812f70a2d250656b3987e070387aec07ace95c910f
  policy: trial
  upstream: scripted
unknown_keys: reject
