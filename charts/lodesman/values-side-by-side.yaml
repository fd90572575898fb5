# Runs Lodesman beside ingress-nginx: it serves the same Ingresses at a separate address, and does
# not disturb the old controller. The Lease is named after this Helm release, so each controller
# elects its own leader. See docs/migration.md.
controller:
  # The IngressClass already exists, and belongs to ingress-nginx's Helm release.
  ingressClassResource:
    enabled: false
  # If both controllers wrote status, each Ingress's address and its DNS records would flip back
  # and forth.
  extraArgs:
    update-status: false
  # Without a webhook, Lodesman cannot block anyone's edits while you try it.
  admissionWebhooks:
    enabled: false
