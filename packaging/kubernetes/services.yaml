# For clients, and for a node that joins: the nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: grainmill
spec:
  selector:
    app.kubernetes.io/name: grainmill
  ports:
    - {name: grpc, port: 5056}
    - {name: https, port: 5057}
---
# A name for each node. Nodes must find each other in order to become ready.
apiVersion: v1
kind: Service
metadata:
  name: grainmill-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: grainmill
  ports:
    - {name: grpc, port: 5056}
    - {name: https, port: 5057}
    - {name: peer, port: 5058}
