apiVersion: v1
kind: Namespace
metadata:
  name: tracerelay
  labels:
    # The agents use their nodes' network and folders. The relays pass as "restricted".
    pod-security.kubernetes.io/enforce: privileged
