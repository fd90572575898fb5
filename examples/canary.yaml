# A canary release that runs without a cluster. Start two backends and the proxy:
#
#   mkdir -p /tmp/old /tmp/new; echo old > /tmp/old/index.html; echo new > /tmp/new/index.html
#   python3 -m http.server -b 127.0.0.1 -d /tmp/old 9001 &
#   python3 -m http.server -b 127.0.0.1 -d /tmp/new 9002 &
#   lodesman ingress -f examples/canary.yaml --bind-address 127.0.0.1 --http-port 8080 --https-port 8443
#
# Then try it, and edit the weights while it serves:
#
#   curl -H 'Host: app.example.com' http://127.0.0.1:8080/
#   curl -H 'Host: app.example.com' -b ring=staff http://127.0.0.1:8080/
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    # Staff always get the new version...
    nginx.ingress.kubernetes.io/service-match: |
      new: cookie("ring", "staff")
    # ...and so does one in five of the other requests.
    nginx.ingress.kubernetes.io/service-weight: "new: 20, old: 80"
    # Without pin, only staff could reach new, and the weights would split their requests.
    lodesman/match-mode: pin
spec:
  ingressClassName: nginx
  rules:
    - host: app.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: old
                port:
                  number: 80
          - path: /
            pathType: Prefix
            backend:
              service:
                name: new
                port:
                  number: 80
---
apiVersion: v1
kind: Service
metadata:
  name: old
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9001
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: old
  labels:
    kubernetes.io/service-name: old
addressType: IPv4
ports:
  - name: http
    port: 9001
endpoints:
  - addresses: [127.0.0.1]
---
apiVersion: v1
kind: Service
metadata:
  name: new
spec:
  ports:
    - name: http
      port: 80
      targetPort: 9002
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: new
  labels:
    kubernetes.io/service-name: new
addressType: IPv4
ports:
  - name: http
    port: 9002
endpoints:
  - addresses: [127.0.0.1]
