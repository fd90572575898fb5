# Staff go to shop-v2, and so does one in five of the other requests.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/service-match: 'shop-v2: cookie("ring", "staff")'
    nginx.ingress.kubernetes.io/service-weight: "shop-v1: 80, shop-v2: 20"
    lodesman/match-mode: pin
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
