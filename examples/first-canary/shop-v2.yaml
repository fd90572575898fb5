# A healthy new version. It answers every request with "v2".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-v2
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop, version: v2}
  template:
    metadata:
      labels: {app: shop, version: v2}
    spec:
      containers:
        - name: shop
          image: hashicorp/http-echo:1.0
          args: ["-listen=:5678", "-text=v2"]
          readinessProbe:
            tcpSocket: {port: 5678}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-v2
spec:
  selector: {app: shop, version: v2}
  ports:
    - name: http
      port: 80
      targetPort: 5678
