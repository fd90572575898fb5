# The next release: shop-v2 gets every request, and shop-v3 is listed but gets none yet.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    nginx.ingress.kubernetes.io/service-weight: "shop-v2: 100, shop-v3: 0"
spec:
  ingressClassName: nginx
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop-v2, port: {number: 80}}
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop-v3, port: {number: 80}}
