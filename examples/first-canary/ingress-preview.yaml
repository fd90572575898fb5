# Requests with the cookie ring=staff go to shop-v2, and all others to shop-v1.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/service-match: 'shop-v2: cookie("ring", "staff")'
spec:
  ingressClassName: nginx
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop-v1, port: {number: 80}}
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop-v2, port: {number: 80}}
