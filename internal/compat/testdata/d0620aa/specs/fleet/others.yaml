apiVersion: v1
kind: Namespace
metadata: {name: team}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: llmkube-high}
value: 100000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: llmkube-headroom}
value: -10
---
apiVersion: v1
kind: Secret
metadata: {name: hub}
stringData: {token: not-a-token}
