# Two backends on one path form a group, which the annotations split.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
$ANNOTATIONS
spec:
  rules:
    - http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: v1, port: { number: 80 } }
          - path: /
            pathType: Prefix
            backend:
              service: { name: v2, port: { number: 80 } }
