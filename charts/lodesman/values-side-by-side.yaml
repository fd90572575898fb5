# Serves the same Ingresses as a running ingress-nginx, at an address of its own, and takes nothing
# from it. The Lease is named after this release, so the two elect their leaders apart.
controller:
  # The IngressClass is the old controller's.
  ingressClassResource:
    enabled: false
  # Two writers would swap each Ingress's address back and forth, and DNS records with it.
  extraArgs:
    update-status: false
  # A trial must not be able to refuse an edit.
  admissionWebhooks:
    enabled: false
