apiVersion: v1
kind: Namespace
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    kubernetes.io/metadata.name: team
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:applyset.kubernetes.io/part-of":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: team
spec:
  finalizers:
  - kubernetes
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
  managedFields:
  - apiVersion: scheduling.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:applyset.kubernetes.io/part-of":{}}},"f:value":{}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: llmkube-headroom
preemptionPolicy: PreemptLowerPriority
value: -10
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
  managedFields:
  - apiVersion: scheduling.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:applyset.kubernetes.io/part-of":{}}},"f:value":{}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: llmkube-high
preemptionPolicy: PreemptLowerPriority
value: 100000
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:rules":{}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
rules:
- apiGroups:
  - apps
  resourceNames:
  - sleeper
  resources:
  - deployments/scale
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - sleeper-wake
  resources:
  - leases
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:roleRef":{},"f:subjects":{}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: front-router-proxy
subjects:
- kind: ServiceAccount
  name: front-router-proxy
---
apiVersion: v1
data:
  router.json: |
    {
      "version": 1,
      "spec": {
        "backends": [
          {
            "name": "home",
            "inferenceServiceRef": {
              "name": "chat"
            },
            "costPerMillionTokens": {
              "promptUSD": "1",
              "completionUSD": "2"
            }
          },
          {
            "name": "coder",
            "displayName": "Coder",
            "inferenceServiceRef": {
              "name": "sleeper"
            }
          },
          {
            "name": "abroad",
            "external": {
              "provider": "openai",
              "model": "large",
              "url": "https://provider.invalid",
              "credentialsSecretRef": {
                "name": "provider"
              }
            }
          }
        ],
        "rules": [
          {
            "name": "code",
            "match": {
              "models": [
                "code-*"
              ]
            },
            "route": {
              "backends": [
                "coder"
              ]
            },
            "failClosed": true
          },
          {
            "name": "hard",
            "match": {
              "taskComplexity": "complex"
            },
            "route": {
              "backends": [
                "abroad",
                "home"
              ]
            }
          }
        ],
        "defaultRoute": "home",
        "policy": {
          "budgets": [
            {
              "name": "teams",
              "scope": "team",
              "maxTokens": 1000000,
              "windowSeconds": 3600
            }
          ],
          "auditLog": {
            "sink": "stdout",
            "includeRequestBody": true
          }
        }
      },
      "services": {
        "chat": {
          "url": "http://chat:80",
          "healthPath": "/health"
        },
        "sleeper": {
          "url": "http://sleeper:8080",
          "healthPath": "/health",
          "sleep": {
            "ttl": "10m0s",
            "floor": 0,
            "awake": 1
          }
        }
      }
    }
kind: ConfigMap
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:data":{"f:router.json":{}},"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: team
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,HorizontalPodAutoscaler.autoscaling,Job.batch,Namespace,PersistentVolumeClaim,PriorityClass.scheduling.k8s.io,Role.rbac.authorization.k8s.io,RoleBinding.rbac.authorization.k8s.io,Secret,Service,ServiceAccount
    applyset.kubernetes.io/tooling: llmkube/v1.0
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/id: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:applyset.kubernetes.io/additional-namespaces":{},"f:applyset.kubernetes.io/contains-group-kinds":{},"f:applyset.kubernetes.io/tooling":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/id":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: llmkube-set-fleet
  namespace: default
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,PersistentVolumeClaim,Service
    applyset.kubernetes.io/tooling: llmkube/v1.0
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/id: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:applyset.kubernetes.io/additional-namespaces":{},"f:applyset.kubernetes.io/contains-group-kinds":{},"f:applyset.kubernetes.io/tooling":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/id":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: llmkube-set-locked
  namespace: default
---
apiVersion: v1
data:
  spec.json: |
    {
      "version": 1,
      "service": {
        "modelRef": "mlx"
      },
      "models": [
        {
          "name": "mlx",
          "spec": {
            "source": "hf://org/mlx",
            "format": "mlx",
            "hardware": {
              "accelerator": "metal"
            }
          }
        }
      ]
    }
kind: ConfigMap
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"format":"mlx","downloads":[{"key":"a6f9874018491755"}]}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: mlx
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/metal: "true"
    inference.llmkube.dev/model: mlx
    inference.llmkube.dev/runtime: mlx
    inference.llmkube.dev/service: mlx
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:data":{"f:spec.json":{}},"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/metal":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: mlx-metal
  namespace: default
---
apiVersion: v1
data:
  spec.json: |
    {
      "version": 1,
      "service": {
        "modelRef": "studio",
        "extraArgs": [
          "--threads",
          "1"
        ],
        "contextSize": 512
      },
      "models": [
        {
          "name": "studio",
          "spec": {
            "source": "hf://org/studio",
            "files": [
              "tiny.gguf"
            ],
            "hardware": {
              "accelerator": "metal"
            }
          },
          "locked": {
            "key": "604977f461ed4e27",
            "names": [
              "studio"
            ],
            "source": "hf://org/studio",
            "revision": "0000000000000000000000000000000000000003",
            "files": [
              {
                "path": "tiny.gguf",
                "size": 483360,
                "sha256": "e449747929dc55c1436e2cd466f93fcd25c11ceea9ca0cb228777243a75e351d"
              }
            ],
            "architecture": {
              "name": "llama",
              "layers": 2,
              "width": 64,
              "hidden": 128,
              "heads": 2,
              "kvHeads": 2,
              "keyLength": 32,
              "valueLength": 32,
              "context": 65536,
              "vocabulary": 286,
              "bytes": 475392,
              "inputBytes": 73216,
              "outputBytes": 73216
            }
          }
        }
      ]
    }
kind: ConfigMap
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"downloads":[{"key":"94651e19093267ab","file":"8442e0cb","pin":"e449747929dc55c1","bytes":483360}],"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"]}}'
    inference.llmkube.dev/set: default/locked
  labels:
    app: studio
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
    inference.llmkube.dev/metal: "true"
    inference.llmkube.dev/model: studio
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: studio
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:data":{"f:spec.json":{}},"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/metal":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: studio-metal
  namespace: default
---
apiVersion: v1
data:
  token: bm90LWEtdG9rZW4=
kind: Secret
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:data":{"f:token":{}},"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:applyset.kubernetes.io/part-of":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: hub
  namespace: default
type: Opaque
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/prefetch: many
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: many-prefetch
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/locked
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: pinned
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
    inference.llmkube.dev/service: pinned
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}},"f:storageClassName":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: pinned-model-cache
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 10Gi
  storageClassName: fast
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: sglang
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: sglang
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: sglang-model-cache
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: tgi
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: tgi
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: tgi-model-cache
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: vllm
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: vllm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: vllm-model-cache
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: voice
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: voice
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: voice-model-cache
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/prefetch: whole
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: whole-prefetch
  namespace: default
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    inference.llmkube.dev/set: default/fleet
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app: lone-3.1
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: lone-3.1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:argocd.argoproj.io/compare-options":{},"f:argocd.argoproj.io/sync-options":{},"f:inference.llmkube.dev/set":{},"f:kustomize.toolkit.fluxcd.io/prune":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:accessModes":{},"f:resources":{"f:requests":{"f:storage":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: lone-3.1-model-cache
  namespace: team
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 50Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: chat
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: chat
    team: search
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{},"f:team":{}}},"f:spec":{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: chat
  namespace: default
spec:
  clusterIP: 10.96.110.106
  clusterIPs:
  - 10.96.110.106
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 80
    protocol: TCP
    targetPort: http
  selector:
    app: chat
    inference.llmkube.dev/service: chat
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/embeddings
    inference.llmkube.dev/set: default/fleet
  labels:
    app: embeddings
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: embeddings
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:nodePort":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: embeddings
  namespace: default
spec:
  clusterIP: 10.96.101.95
  clusterIPs:
  - 10.96.101.95
  externalTrafficPolicy: Cluster
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    nodePort: 30080
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: embeddings
    inference.llmkube.dev/service: embeddings
  sessionAffinity: None
  type: NodePort
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
spec:
  clusterIP: 10.96.130.243
  clusterIPs:
  - 10.96.130.243
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: front-router-proxy
    inference.llmkube.dev/service: front-router-proxy
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: generic
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: generic
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: generic
  namespace: default
spec:
  clusterIP: 10.96.208.107
  clusterIPs:
  - 10.96.208.107
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: generic
    inference.llmkube.dev/service: generic
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: many
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: many
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: many
  namespace: default
spec:
  clusterIP: 10.96.216.224
  clusterIPs:
  - 10.96.216.224
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: many
    inference.llmkube.dev/service: many
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: mlx
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: mlx
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: mlx
  namespace: default
spec:
  clusterIP: 10.96.74.125
  clusterIPs:
  - 10.96.74.125
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/locked
  labels:
    app: pinned
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
    inference.llmkube.dev/service: pinned
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: pinned
  namespace: default
spec:
  clusterIP: 10.96.232.140
  clusterIPs:
  - 10.96.232.140
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: pinned
    inference.llmkube.dev/service: pinned
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: sglang
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: sglang
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: sglang
  namespace: default
spec:
  clusterIP: 10.96.218.103
  clusterIPs:
  - 10.96.218.103
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: sglang
    inference.llmkube.dev/service: sglang
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: sleeper
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: sleeper
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: sleeper
  namespace: default
spec:
  clusterIP: 10.96.61.15
  clusterIPs:
  - 10.96.61.15
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: sleeper
    inference.llmkube.dev/service: sleeper
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/locked
  labels:
    app: studio
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
    inference.llmkube.dev/service: studio
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: studio
  namespace: default
spec:
  clusterIP: 10.96.234.156
  clusterIPs:
  - 10.96.234.156
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: tgi
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: tgi
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: tgi
  namespace: default
spec:
  clusterIP: 10.96.30.8
  clusterIPs:
  - 10.96.30.8
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: tgi
    inference.llmkube.dev/service: tgi
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: vllm
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: vllm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: vllm
  namespace: default
spec:
  clusterIP: 10.96.93.213
  clusterIPs:
  - 10.96.93.213
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: vllm
    inference.llmkube.dev/service: vllm
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: voice
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: voice
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: voice
  namespace: default
spec:
  clusterIP: 10.96.14.153
  clusterIPs:
  - 10.96.14.153
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: voice
    inference.llmkube.dev/service: voice
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    inference.llmkube.dev/endpoint-path: /v1/chat/completions
    inference.llmkube.dev/set: default/fleet
  labels:
    app: lone-3.1
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: lone-3.1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/endpoint-path":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:ports":{"k:{\"port\":8080,\"protocol\":\"TCP\"}":{".":{},"f:name":{},"f:port":{},"f:protocol":{},"f:targetPort":{}}},"f:selector":{},"f:type":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: lone-3-1
  namespace: team
spec:
  clusterIP: 10.96.248.143
  clusterIPs:
  - 10.96.248.143
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: http
    port: 8080
    protocol: TCP
    targetPort: http
  selector:
    app: lone-3.1
    inference.llmkube.dev/service: lone-3.1
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"quantization":"Q4_K_M","downloads":[{"key":"9db18e179c433d35","file":"514ecd05","pin":"abababababababab"},{"key":"9db18e179c433d35","file":"11db012e","pin":"abababababababab"}],"defaultCache":true,"idle":{"port":80,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"]},"waitForIdleSeconds":300,"maxPodSeconds":86400,"busyPodSeconds":-1}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: chat
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: large
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: chat
    team: search
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{},"f:team":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:rollingUpdate":{"f:maxSurge":{},"f:maxUnavailable":{}},"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/draft-source\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}},"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}},"k:{\"mountPath\":\"/models/9db18e179c433d35\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{},"f:subPath":{}}}}},"f:enableServiceLinks":{},"f:initContainers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_REVISION\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:envFrom":{},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:priorityClassName":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}},"f:sysctls":{}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"draft-source\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{},"f:readOnly":{}}},"k:{\"name\":\"model-cache\"}":{".":{},"f:emptyDir":{},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: chat
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: chat
      inference.llmkube.dev/service: chat
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: chat
        inference.llmkube.dev/model: large
        inference.llmkube.dev/runtime: llamacpp
        inference.llmkube.dev/service: chat
    spec:
      containers:
      - args:
        - --model
        - /models/9db18e179c433d35/Q4/large-00001-of-00002.gguf
        - --mmproj
        - /models/9db18e179c433d35/mmproj.gguf
        - --host
        - '::'
        - --port
        - "80"
        - --n-gpu-layers
        - "40"
        - --split-mode
        - row
        - --tensor-split
        - 10,30
        - --ctx-size
        - "8192"
        - --parallel
        - "2"
        - --batch-size
        - "1024"
        - --ubatch-size
        - "256"
        - --flash-attn
        - "on"
        - --jinja
        - --cache-type-k
        - q8_0
        - --cache-type-v
        - q8_0
        - --cpu-moe
        - --n-cpu-moe
        - "3"
        - --no-kv-offload
        - --no-warmup
        - --override-tensor
        - exps=CPU,output=CPU
        - --override-kv
        - a.b=int:1,c=str:d
        - --reasoning-budget
        - "100"
        - --reasoning-budget-message
        - Time is up.
        - --rope-scaling
        - yarn
        - --rope-scale
        - "2.0"
        - --yarn-orig-ctx
        - "4096"
        - --spec-type
        - draft-simple
        - --model-draft
        - /draft-source/small.gguf
        - --spec-draft-n-max
        - "4"
        - --spec-draft-p-min
        - "0.5"
        - --metrics
        - --threads
        - "4"
        image: ghcr.io/ggml-org/llama.cpp:server-cuda-b10068
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':0050 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 80
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/gpu: "2"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
          readOnly: true
        - mountPath: /models/9db18e179c433d35
          name: model-cache
          readOnly: true
          subPath: 9db18e179c433d35-abababababababab
        - mountPath: /draft-source
          name: draft-source
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: hub
        - name: FETCH_ROOT
          value: org/repo
        - name: FETCH_REVISION
          value: v1
        - name: FETCH_FILES
          value: |-
            abababababababababababababababababababababababababababababababab Q4/large-00001-of-00002.gguf Q4/large-00001-of-00002.gguf
            - Q4/large-00002-of-00002.gguf Q4/large-00002-of-00002.gguf
            - mmproj.gguf mmproj.gguf
        - name: FETCH_DIR
          value: /models/9db18e179c433d35-abababababababab
        - name: FETCH_SEED
          value: /models/9db18e179c433d35
        envFrom:
        - secretRef:
            name: hub
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      priorityClassName: llmkube-high
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        sysctls:
        - name: net.ipv4.ip_unprivileged_port_start
          value: "0"
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - emptyDir: {}
        name: model-cache
      - name: draft-source
        persistentVolumeClaim:
          claimName: weights
          readOnly: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"suspended":true,"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"]}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: embeddings
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: small
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: embeddings
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:replicas":{},"f:selector":{},"f:strategy":{"f:rollingUpdate":{"f:maxSurge":{},"f:maxUnavailable":{}},"f:type":{}},"f:template":{"f:metadata":{"f:annotations":{"f:karpenter.sh/do-not-disrupt":{}},"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{},"f:tier":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:env":{"k:{\"name\":\"POD\"}":{".":{},"f:name":{},"f:valueFrom":{"f:fieldRef":{}}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/model-source\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-source\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{},"f:readOnly":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: embeddings
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 0
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: embeddings
      inference.llmkube.dev/service: embeddings
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      annotations:
        karpenter.sh/do-not-disrupt: "true"
      labels:
        app: embeddings
        inference.llmkube.dev/model: small
        inference.llmkube.dev/runtime: llamacpp
        inference.llmkube.dev/service: embeddings
        tier: batch
    spec:
      containers:
      - args:
        - --model
        - /model-source/small.gguf
        - --host
        - '::'
        - --port
        - "8080"
        - --n-gpu-layers
        - "0"
        - --embedding
        - --pooling
        - last
        - --cache-ram
        - "0"
        - --metrics
        env:
        - name: POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        image: ghcr.io/ggml-org/llama.cpp:server-b10068
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F90 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          requests:
            cpu: "2"
            memory: 2Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /model-source
          name: model-source
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      tolerations:
      - key: batch
        operator: Exists
      volumes:
      - name: model-source
        persistentVolumeClaim:
          claimName: weights
          readOnly: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: front-router-proxy
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/runtime: router
    inference.llmkube.dev/service: front-router-proxy
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{"f:rollingUpdate":{"f:maxSurge":{},"f:maxUnavailable":{}},"f:type":{}},"f:template":{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/config-hash":{}},"f:labels":{"f:app":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"router\"}":{".":{},"f:args":{},"f:env":{"k:{\"name\":\"LLMKUBE_KEY_A6278590A4BA1F3C\"}":{".":{},"f:name":{},"f:valueFrom":{"f:secretKeyRef":{}}}},"f:image":{},"f:imagePullPolicy":{},"f:livenessProbe":{"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/etc/llmkube\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:serviceAccountName":{},"f:terminationGracePeriodSeconds":{},"f:volumes":{"k:{\"name\":\"config\"}":{".":{},"f:configMap":{"f:name":{}},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: front-router-proxy
  namespace: default
spec:
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: front-router-proxy
      inference.llmkube.dev/service: front-router-proxy
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    type: RollingUpdate
  template:
    metadata:
      annotations:
        inference.llmkube.dev/config-hash: ba1fd4624f3dc80e
      labels:
        app: front-router-proxy
        inference.llmkube.dev/service: front-router-proxy
    spec:
      containers:
      - args:
        - router
        - --resolved
        - /etc/llmkube/router.json
        - --listen
        - :8080
        env:
        - name: LLMKUBE_KEY_A6278590A4BA1F3C
          valueFrom:
            secretKeyRef:
              key: OPENAI_API_KEY
              name: provider
        image: registry.example/llmkube:v1
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: http
            scheme: HTTP
          periodSeconds: 20
          successThreshold: 1
          timeoutSeconds: 5
        name: router
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /readyz
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /etc/llmkube
          name: config
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      serviceAccount: front-router-proxy
      serviceAccountName: front-router-proxy
      terminationGracePeriodSeconds: 1830
      volumes:
      - configMap:
          defaultMode: 420
          name: front-router-proxy
        name: config
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"format":"custom"}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: generic
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: generic
    inference.llmkube.dev/runtime: generic
    inference.llmkube.dev/service: generic
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:rollingUpdate":{"f:maxSurge":{},"f:maxUnavailable":{}},"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"inference-server\"}":{".":{},"f:args":{},"f:env":{"k:{\"name\":\"LLMKUBE_MODEL_PATH\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:sleep":{"f:seconds":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":9000,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/mig-1g.10gb":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}}},"f:startupProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/model-source/m.onnx\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:initContainers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/model-source/m.onnx\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-source\"}":{".":{},"f:hostPath":{"f:path":{},"f:type":{}},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: generic
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: generic
      inference.llmkube.dev/service: generic
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: generic
        inference.llmkube.dev/model: generic
        inference.llmkube.dev/runtime: generic
        inference.llmkube.dev/service: generic
    spec:
      containers:
      - args:
        - --load
        - $(LLMKUBE_MODEL_PATH)
        env:
        - name: LLMKUBE_MODEL_PATH
          value: /model-source
        image: registry.example/own
        imagePullPolicy: Always
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        livenessProbe:
          failureThreshold: 6
          periodSeconds: 15
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        name: inference-server
        ports:
        - containerPort: 9000
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          periodSeconds: 10
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/mig-1g.10gb: "1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 1800
          periodSeconds: 2
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /model-source/m.onnx
          name: model-source
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: verify
        - name: FETCH_FILES
          value: cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd
            m.onnx m.onnx
        - name: FETCH_DIR
          value: /model-source
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /model-source/m.onnx
          name: model-source
          readOnly: true
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      - effect: NoSchedule
        key: nvidia.com/mig-1g.10gb
        operator: Exists
      volumes:
      - hostPath:
          path: /mnt/weights/m.onnx
          type: File
        name: model-source
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"downloads":[{"key":"0ba1f9ccf7335581","file":"837e5b2c"}],"defaultCache":true,"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"],"modelsPath":"/models"}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: many
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: many
    inference.llmkube.dev/runtime: llamacpp-router
    inference.llmkube.dev/service: many
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/prefetch":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:affinity":{"f:podAffinity":{"f:requiredDuringSchedulingIgnoredDuringExecution":{}}},"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:devic.es/dri-render":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:initContainers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_RENAMED\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: many
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: many
      inference.llmkube.dev/service: many
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: many
        inference.llmkube.dev/model: many
        inference.llmkube.dev/prefetch: many
        inference.llmkube.dev/runtime: llamacpp-router
        inference.llmkube.dev/service: many
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                inference.llmkube.dev/prefetch: many
            topologyKey: kubernetes.io/hostname
      containers:
      - args:
        - --models-dir
        - /models
        - --host
        - '::'
        - --port
        - "8080"
        - --n-gpu-layers
        - "999"
        - --metrics
        image: ghcr.io/ggml-org/llama.cpp:server-vulkan-b10068
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F90 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            devic.es/dri-render: "1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: s3
        - name: FETCH_ROOT
          value: bucket
        - name: FETCH_FILES
          value: '- m.gguf many.gguf'
        - name: FETCH_DIR
          value: /models/0ba1f9ccf7335581
        - name: FETCH_SEED
          value: /models/0ba1f9ccf7335581
        - name: FETCH_RENAMED
          value: "true"
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: devic.es/dri-render
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: many-prefetch
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: one-gpu-headroom
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/runtime: headroom
    inference.llmkube.dev/service: one-gpu-headroom
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:replicas":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:automountServiceAccountToken":{},"f:containers":{"k:{\"name\":\"placeholder\"}":{".":{},"f:image":{},"f:name":{},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}},"f:requests":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}}}},"f:priorityClassName":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: one-gpu-headroom
  namespace: default
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: one-gpu-headroom
      inference.llmkube.dev/service: one-gpu-headroom
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: one-gpu-headroom
        inference.llmkube.dev/service: one-gpu-headroom
    spec:
      automountServiceAccountToken: false
      containers:
      - image: registry.k8s.io/pause:3.10
        imagePullPolicy: IfNotPresent
        name: placeholder
        resources:
          limits:
            nvidia.com/gpu: "1"
          requests:
            nvidia.com/gpu: "1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      priorityClassName: llmkube-headroom
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 0
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"downloads":[{"key":"fc393acd2afb5c65","file":"8442e0cb","pin":"e449747929dc55c1","bytes":483360}],"defaultCache":true,"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"]}}'
    inference.llmkube.dev/set: default/locked
  labels:
    app: pinned
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-qDsTqEhSGTk3sacqWRKAwm4MHC7cNrTStKDPlUESPAw-v1
    inference.llmkube.dev/model: pinned
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: pinned
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}},"k:{\"mountPath\":\"/models/fc393acd2afb5c65\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{},"f:subPath":{}}}}},"f:enableServiceLinks":{},"f:initContainers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_HINT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KEEP\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_REVISION\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:22Z"
  name: pinned
  namespace: default
spec:
  progressDeadlineSeconds: 9000
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: pinned
      inference.llmkube.dev/service: pinned
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: pinned
        inference.llmkube.dev/model: pinned
        inference.llmkube.dev/runtime: llamacpp
        inference.llmkube.dev/service: pinned
    spec:
      containers:
      - args:
        - --model
        - /models/fc393acd2afb5c65/tiny.gguf
        - --host
        - '::'
        - --port
        - "8080"
        - --n-gpu-layers
        - "999"
        - --ctx-size
        - "1048576"
        - --metrics
        image: localhost:5000/ggml-org/llama.cpp:server-cuda-b10068@sha256:732112270d7e59418a8c080b134b24cabd67d250d0d0147a97ed95ba5c280aa4
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F90 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/gpu: "1"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 900
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
          readOnly: true
        - mountPath: /models/fc393acd2afb5c65
          name: model-cache
          readOnly: true
          subPath: fc393acd2afb5c65-e449747929dc55c1
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: hub
        - name: FETCH_ROOT
          value: org/pinned
        - name: FETCH_REVISION
          value: "0000000000000000000000000000000000000003"
        - name: FETCH_FILES
          value: e449747929dc55c1436e2cd466f93fcd25c11ceea9ca0cb228777243a75e351d
            tiny.gguf tiny.gguf
        - name: FETCH_DIR
          value: /models/fc393acd2afb5c65-e449747929dc55c1
        - name: FETCH_SEED
          value: /models/fc393acd2afb5c65
        - name: FETCH_HINT
          value: the source has changed since it was locked; restore it, or run llmkube
            lock --update
        - name: FETCH_KEEP
          value: fc393acd2afb5c65-e449747929dc55c1
        image: localhost:5000/curlimages/curl:8.18.0@sha256:732112270d7e59418a8c080b134b24cabd67d250d0d0147a97ed95ba5c280aa4
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: pinned-model-cache
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"format":"safetensors","downloads":[{"key":"5ffd304e595a5bb9"}],"defaultCache":true,"idle":{"port":30000,"path":"/metrics","gauges":["sglang:num_running_reqs","sglang:num_queue_reqs"]}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: sglang
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: sglang
    inference.llmkube.dev/runtime: sglang
    inference.llmkube.dev/service: sglang
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"sglang\"}":{".":{},"f:args":{},"f:command":{},"f:env":{"k:{\"name\":\"HF_HUB_CACHE\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"HF_TOKEN\"}":{".":{},"f:name":{},"f:valueFrom":{"f:secretKeyRef":{}}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":30000,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/dev/shm\"}":{".":{},"f:mountPath":{},"f:name":{}},"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}},"k:{\"name\":\"shared-memory\"}":{".":{},"f:emptyDir":{"f:medium":{},"f:sizeLimit":{}},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: sglang
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: sglang
      inference.llmkube.dev/service: sglang
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: sglang
        inference.llmkube.dev/model: sglang
        inference.llmkube.dev/runtime: sglang
        inference.llmkube.dev/service: sglang
    spec:
      containers:
      - args:
        - --model-path
        - org/repo
        - --host
        - 0.0.0.0
        - --port
        - "30000"
        - --revision
        - v1
        - --tp-size
        - "2"
        - --context-length
        - "8192"
        - --mem-fraction-static
        - "0.8"
        - --attention-backend
        - fa3
        - --disable-radix-cache
        - --tool-call-parser
        - qwen
        - --enable-lora
        - --lora-paths
        - a=/a
        - b=/b
        - --lora-target-modules
        - q_proj
        - v_proj
        - --speculative-algorithm
        - EAGLE3
        - --speculative-draft-model-path
        - org/draft
        - --speculative-num-steps
        - "5"
        - --speculative-eagle-topk
        - "1"
        - --speculative-num-draft-tokens
        - "4"
        - --enable-metrics
        command:
        - python3
        - -m
        - sglang.launch_server
        env:
        - name: HF_HUB_CACHE
          value: /models/hub
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: hub
        image: docker.io/lmsysorg/sglang:v0.5.15.post1-cu129
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':7530 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: sglang
        ports:
        - containerPort: 30000
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/gpu: "2"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
        - mountPath: /dev/shm
          name: shared-memory
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: sglang-model-cache
      - emptyDir:
          medium: Memory
          sizeLimit: 4Gi
        name: shared-memory
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"],"counters":["llamacpp:n_decode_total","llamacpp:prompt_tokens_total","llamacpp:tokens_predicted_total"]},"sleep":{"ttl":"10m0s","floor":0,"awake":1}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: sleeper
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: small
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: sleeper
    inference.llmkube.dev/sleeps: "true"
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{},"f:inference.llmkube.dev/sleeps":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:rollingUpdate":{"f:maxSurge":{},"f:maxUnavailable":{}},"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/model-source\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:volumes":{"k:{\"name\":\"model-source\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{},"f:readOnly":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: sleeper
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: sleeper
      inference.llmkube.dev/service: sleeper
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: sleeper
        inference.llmkube.dev/model: small
        inference.llmkube.dev/runtime: llamacpp
        inference.llmkube.dev/service: sleeper
    spec:
      containers:
      - args:
        - --model
        - /model-source/small.gguf
        - --host
        - '::'
        - --port
        - "8080"
        - --n-gpu-layers
        - "0"
        - --metrics
        image: ghcr.io/ggml-org/llama.cpp:server-b10068
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F90 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /model-source
          name: model-source
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      volumes:
      - name: model-source
        persistentVolumeClaim:
          claimName: weights
          readOnly: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"format":"safetensors","downloads":[{"key":"5ffd304e595a5bb9"}],"defaultCache":true,"idle":{"port":80,"path":"/metrics","gauges":["tgi_batch_current_size","tgi_queue_size"]}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: tgi
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: tgi
    inference.llmkube.dev/runtime: tgi
    inference.llmkube.dev/service: tgi
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"tgi\"}":{".":{},"f:args":{},"f:env":{"k:{\"name\":\"HF_HUB_CACHE\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"HF_TOKEN\"}":{".":{},"f:name":{},"f:valueFrom":{"f:secretKeyRef":{}}},"k:{\"name\":\"HUGGINGFACE_HUB_CACHE\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/dev/shm\"}":{".":{},"f:mountPath":{},"f:name":{}},"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}},"f:sysctls":{}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}},"k:{\"name\":\"shared-memory\"}":{".":{},"f:emptyDir":{"f:medium":{},"f:sizeLimit":{}},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: tgi
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: tgi
      inference.llmkube.dev/service: tgi
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: tgi
        inference.llmkube.dev/model: tgi
        inference.llmkube.dev/runtime: tgi
        inference.llmkube.dev/service: tgi
    spec:
      containers:
      - args:
        - --model-id
        - org/repo
        - --hostname
        - '::'
        - --port
        - "80"
        - --revision
        - v1
        - --num-shard
        - "2"
        - --quantize
        - awq
        - --max-input-tokens
        - "1000"
        - --max-total-tokens
        - "2000"
        env:
        - name: HF_HUB_CACHE
          value: /models/hub
        - name: HUGGINGFACE_HUB_CACHE
          value: /models/hub
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: hub
        image: ghcr.io/huggingface/text-generation-inference:3.3.7
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':0050 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: tgi
        ports:
        - containerPort: 80
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/gpu: "2"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
        - mountPath: /dev/shm
          name: shared-memory
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        sysctls:
        - name: net.ipv4.ip_unprivileged_port_start
          value: "0"
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: tgi-model-cache
      - emptyDir:
          medium: Memory
          sizeLimit: 4Gi
        name: shared-memory
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"format":"safetensors","downloads":[{"key":"5ffd304e595a5bb9"}],"defaultCache":true,"idle":{"port":8000,"path":"/metrics","gauges":["vllm:num_requests_running","vllm:num_requests_waiting"]}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: vllm
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: vllm
    inference.llmkube.dev/runtime: vllm
    inference.llmkube.dev/service: vllm
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"vllm\"}":{".":{},"f:args":{},"f:command":{},"f:env":{"k:{\"name\":\"HF_HUB_CACHE\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"HF_TOKEN\"}":{".":{},"f:name":{},"f:valueFrom":{"f:secretKeyRef":{}}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8000,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:resources":{"f:limits":{"f:nvidia.com/gpu":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/dev/shm\"}":{".":{},"f:mountPath":{},"f:name":{}},"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}},"k:{\"name\":\"shared-memory\"}":{".":{},"f:emptyDir":{"f:medium":{},"f:sizeLimit":{}},"f:name":{}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: vllm
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: vllm
      inference.llmkube.dev/service: vllm
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: vllm
        inference.llmkube.dev/model: vllm
        inference.llmkube.dev/runtime: vllm
        inference.llmkube.dev/service: vllm
    spec:
      containers:
      - args:
        - org/repo
        - --host
        - '::'
        - --port
        - "8000"
        - --revision
        - v1
        - --tensor-parallel-size
        - "2"
        - --max-model-len
        - "8192"
        - --max-num-seqs
        - "8"
        - --quantization
        - modelopt_fp4
        - --dtype
        - bfloat16
        - --kv-cache-dtype
        - fp8_e4m3
        - --no-enable-prefix-caching
        - --enable-chunked-prefill
        - --enable-expert-parallel
        - --max-num-batched-tokens
        - "1024"
        - --attention-backend
        - FLASHINFER
        - --cpu-offload-gb
        - "2"
        - --gpu-memory-utilization
        - "0.9"
        - --speculative-config
        - '{"model":"org/draft","num_speculative_tokens":4}'
        command:
        - vllm
        - serve
        env:
        - name: HF_HUB_CACHE
          value: /models/hub
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: hub
        image: docker.io/vllm/vllm-openai:v0.25.1
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F40 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: vllm
        ports:
        - containerPort: 8000
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources:
          limits:
            nvidia.com/gpu: "2"
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
        - mountPath: /dev/shm
          name: shared-memory
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: vllm-model-cache
      - emptyDir:
          medium: Memory
          sizeLimit: 4Gi
        name: shared-memory
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"downloads":[{"key":"1341e8958de74e9a"}],"defaultCache":true}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: voice
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: voice
    inference.llmkube.dev/runtime: personaplex
    inference.llmkube.dev/service: voice
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"personaplex\"}":{".":{},"f:args":{},"f:command":{},"f:env":{"k:{\"name\":\"HF_HUB_CACHE\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"HF_TOKEN\"}":{".":{},"f:name":{},"f:valueFrom":{"f:secretKeyRef":{}}},"k:{\"name\":\"NO_TORCH_COMPILE\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8998,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:resources":{"f:claims":{"k:{\"name\":\"gpu\"}":{".":{},"f:name":{}}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}}},"f:startupProbe":{"f:failureThreshold":{},"f:periodSeconds":{},"f:tcpSocket":{"f:port":{}},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:resourceClaims":{"k:{\"name\":\"gpu\"}":{".":{},"f:name":{},"f:resourceClaimTemplateName":{}}},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:terminationGracePeriodSeconds":{},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: voice
  namespace: default
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: voice
      inference.llmkube.dev/service: voice
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: voice
        inference.llmkube.dev/model: voice
        inference.llmkube.dev/runtime: personaplex
        inference.llmkube.dev/service: voice
    spec:
      containers:
      - args:
        - --ssl
        - /app/ssl
        - --port
        - "8998"
        - --quantize-4bit
        - --cpu-offload
        command:
        - /app/moshi/.venv/bin/python
        - -m
        - moshi.server
        env:
        - name: NO_TORCH_COMPILE
          value: "1"
        - name: HF_HUB_CACHE
          value: /models/hub
        - name: HF_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: hub
        image: registry.example/voice:1
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':2326 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          periodSeconds: 15
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        name: personaplex
        ports:
        - containerPort: 8998
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          periodSeconds: 10
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        resources:
          claims:
          - name: gpu
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        startupProbe:
          failureThreshold: 1800
          periodSeconds: 2
          successThreshold: 1
          tcpSocket:
            port: http
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: one-gpu
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 600
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: voice-model-cache
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    inference.llmkube.dev/serving: '{"version":1,"downloads":[{"key":"5b4f02c98a0c9535","file":"5a15adb5"}],"defaultCache":true,"idle":{"port":8080,"path":"/metrics","gauges":["llamacpp:requests_processing","llamacpp:requests_deferred"]}}'
    inference.llmkube.dev/set: default/fleet
  labels:
    app: lone-3.1
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/model: lone-3.1
    inference.llmkube.dev/runtime: llamacpp
    inference.llmkube.dev/service: lone-3.1
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/serving":{},"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:progressDeadlineSeconds":{},"f:selector":{},"f:strategy":{"f:type":{}},"f:template":{"f:metadata":{"f:labels":{"f:app":{},"f:inference.llmkube.dev/model":{},"f:inference.llmkube.dev/runtime":{},"f:inference.llmkube.dev/service":{}}},"f:spec":{"f:containers":{"k:{\"name\":\"llama-server\"}":{".":{},"f:args":{},"f:image":{},"f:imagePullPolicy":{},"f:lifecycle":{"f:preStop":{"f:exec":{"f:command":{}}}},"f:livenessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:name":{},"f:ports":{"k:{\"containerPort\":8080,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:name":{},"f:protocol":{}}},"f:readinessProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:startupProbe":{"f:failureThreshold":{},"f:httpGet":{"f:path":{},"f:port":{}},"f:periodSeconds":{},"f:timeoutSeconds":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{},"f:readOnly":{}}}}},"f:enableServiceLinks":{},"f:initContainers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KEEP\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_RENAMED\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:shareProcessNamespace":{},"f:terminationGracePeriodSeconds":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: lone-3.1
  namespace: team
spec:
  progressDeadlineSeconds: 10800
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: lone-3.1
      inference.llmkube.dev/service: lone-3.1
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app: lone-3.1
        inference.llmkube.dev/model: lone-3.1
        inference.llmkube.dev/runtime: llamacpp
        inference.llmkube.dev/service: lone-3.1
    spec:
      containers:
      - args:
        - --model
        - /models/5b4f02c98a0c9535/lone-3.1.gguf
        - --host
        - '::'
        - --port
        - "8080"
        - --n-gpu-layers
        - "0"
        - --metrics
        image: ghcr.io/ggml-org/llama.cpp:server-b10068
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - sh
              - -c
              - sleep 3; while grep -qsE ':1F90 [0-9A-F]+:[0-9A-F]{4} 01 ' /proc/net/tcp
                /proc/net/tcp6; do sleep 1; done
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 15
          successThreshold: 1
          timeoutSeconds: 10
        name: llama-server
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 10
        resources: {}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        startupProbe:
          failureThreshold: 1800
          httpGet:
            path: /health
            port: http
            scheme: HTTP
          periodSeconds: 2
          successThreshold: 1
          timeoutSeconds: 10
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
          readOnly: true
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      initContainers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: http
        - name: FETCH_ROOT
          value: https://models.example
        - name: FETCH_FILES
          value: '- llama.gguf lone-3.1.gguf'
        - name: FETCH_DIR
          value: /models/5b4f02c98a0c9535
        - name: FETCH_SEED
          value: /models/5b4f02c98a0c9535
        - name: FETCH_RENAMED
          value: "true"
        - name: FETCH_KEEP
          value: 5b4f02c98a0c9535
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: lone-3.1-model-cache
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/prefetch: many
  managedFields:
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:podFailurePolicy":{"f:rules":{}},"f:template":{"f:metadata":{"f:labels":{"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:affinity":{"f:podAffinity":{"f:requiredDuringSchedulingIgnoredDuringExecution":{}}},"f:containers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_FILES\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_RENAMED\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:restartPolicy":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:tolerations":{},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: many-prefetch-3c5a2aac
  namespace: default
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy:
    rules:
    - action: FailJob
      onExitCodes:
        operator: In
        values:
        - 3
  podReplacementPolicy: Failed
  suspend: false
  template:
    metadata:
      labels:
        batch.kubernetes.io/job-name: many-prefetch-3c5a2aac
        inference.llmkube.dev/prefetch: many
        job-name: many-prefetch-3c5a2aac
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                inference.llmkube.dev/prefetch: many
            topologyKey: kubernetes.io/hostname
      containers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: s3
        - name: FETCH_ROOT
          value: bucket
        - name: FETCH_FILES
          value: '- m.gguf many.gguf'
        - name: FETCH_DIR
          value: /models/0ba1f9ccf7335581
        - name: FETCH_SEED
          value: /models/0ba1f9ccf7335581
        - name: FETCH_RENAMED
          value: "true"
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
      tolerations:
      - effect: NoSchedule
        key: devic.es/dri-render
        operator: Exists
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: many-prefetch
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/prefetch: whole
  managedFields:
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:podFailurePolicy":{"f:rules":{}},"f:template":{"f:metadata":{"f:labels":{"f:inference.llmkube.dev/prefetch":{}}},"f:spec":{"f:affinity":{"f:podAffinity":{"f:requiredDuringSchedulingIgnoredDuringExecution":{}}},"f:containers":{"k:{\"name\":\"model-downloader\"}":{".":{},"f:command":{},"f:env":{"k:{\"name\":\"FETCH_DIR\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_KIND\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_ROOT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"FETCH_SEED\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:resources":{"f:requests":{"f:cpu":{},"f:memory":{}}},"f:securityContext":{"f:allowPrivilegeEscalation":{},"f:capabilities":{"f:drop":{}},"f:readOnlyRootFilesystem":{},"f:runAsGroup":{},"f:runAsNonRoot":{},"f:runAsUser":{}},"f:terminationMessagePolicy":{},"f:volumeMounts":{"k:{\"mountPath\":\"/models\"}":{".":{},"f:mountPath":{},"f:name":{}}}}},"f:enableServiceLinks":{},"f:restartPolicy":{},"f:securityContext":{"f:fsGroup":{},"f:fsGroupChangePolicy":{},"f:seccompProfile":{"f:type":{}}},"f:volumes":{"k:{\"name\":\"model-cache\"}":{".":{},"f:name":{},"f:persistentVolumeClaim":{"f:claimName":{}}}}}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: whole-prefetch-cb915557
  namespace: default
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podFailurePolicy:
    rules:
    - action: FailJob
      onExitCodes:
        operator: In
        values:
        - 3
  podReplacementPolicy: Failed
  suspend: false
  template:
    metadata:
      labels:
        batch.kubernetes.io/job-name: whole-prefetch-cb915557
        inference.llmkube.dev/prefetch: whole
        job-name: whole-prefetch-cb915557
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                inference.llmkube.dev/prefetch: whole
            topologyKey: kubernetes.io/hostname
      containers:
      - command:
        - sh
        - -c
        - '@download.sh'
        env:
        - name: FETCH_KIND
          value: hub
        - name: FETCH_ROOT
          value: org/whole
        - name: FETCH_DIR
          value: /models/db033cf91a1854f7
        - name: FETCH_SEED
          value: /models/db033cf91a1854f7
        image: docker.io/curlimages/curl:8.18.0
        imagePullPolicy: IfNotPresent
        name: model-downloader
        resources:
          requests:
            cpu: 100m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsGroup: 102
          runAsNonRoot: true
          runAsUser: 100
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /models
          name: model-cache
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext:
        fsGroup: 102
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
      volumes:
      - name: model-cache
        persistentVolumeClaim:
          claimName: whole-prefetch
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  annotations:
    inference.llmkube.dev/set: default/fleet
  labels:
    app: chat
    app.kubernetes.io/managed-by: llmkube
    applyset.kubernetes.io/part-of: applyset-oGo3-KgdSamRbrZJO6snBYXdhMkfyziFymyTeuufHQ8-v1
    inference.llmkube.dev/service: chat
    team: search
  managedFields:
  - apiVersion: autoscaling/v2
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:annotations":{"f:inference.llmkube.dev/set":{}},"f:labels":{"f:app":{},"f:app.kubernetes.io/managed-by":{},"f:applyset.kubernetes.io/part-of":{},"f:inference.llmkube.dev/service":{},"f:team":{}}},"f:spec":{"f:maxReplicas":{},"f:metrics":{},"f:minReplicas":{},"f:scaleTargetRef":{"f:apiVersion":{},"f:kind":{},"f:name":{}}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:20Z"
  name: chat
  namespace: default
spec:
  maxReplicas: 4
  metrics:
  - pods:
      metric:
        name: llamacpp:requests_processing
      target:
        averageValue: "2"
        type: AverageValue
    type: Pods
  minReplicas: 2
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: chat
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  labels:
    inference.llmkube.dev/host: mac
  managedFields:
  - apiVersion: coordination.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:metadata":{"f:labels":{"f:inference.llmkube.dev/host":{}}},"f:spec":{"f:holderIdentity":{},"f:leaseDurationSeconds":{},"f:renewTime":{}}}'
    manager: llmkube
    operation: Apply
    time: "2026-12-25T17:18:23Z"
  name: llmkube-host-mac
  namespace: default
spec:
  holderIdentity: mac
  leaseDurationSeconds: 15
  renewTime: "2026-12-25T17:18:22.998668Z"
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints: null
kind: EndpointSlice
metadata:
  annotations:
    inference.llmkube.dev/host-status: '{"version":1,"server":"8cdb45af5533e8d8","failed":true,"reason":"UnknownSize","message":"its
      memory cannot be estimated, as llmkube does not understand the architecture
      unknown; state the Model''s hardware.memoryBudget"}'
  labels:
    endpointslice.kubernetes.io/managed-by: inference.llmkube.dev
    inference.llmkube.dev/host: mac
    inference.llmkube.dev/service: mlx
    kubernetes.io/service-name: mlx
  managedFields:
  - apiVersion: discovery.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:addressType":{},"f:metadata":{"f:annotations":{".":{},"f:inference.llmkube.dev/host-status":{}},"f:labels":{".":{},"f:endpointslice.kubernetes.io/managed-by":{},"f:inference.llmkube.dev/host":{},"f:inference.llmkube.dev/service":{},"f:kubernetes.io/service-name":{}},"f:ownerReferences":{".":{},"k:{\"uid\":\"92a3aad0-c952-42b5-9414-7901704d8b83\"}":{}}}}'
    manager: llmkube
    operation: Update
    time: "2026-12-25T17:18:23Z"
  name: mlx-metal-0
  namespace: default
  ownerReferences:
  - apiVersion: v1
    kind: ConfigMap
    name: mlx-metal
    uid: 92a3aad0-c952-42b5-9414-7901704d8b83
ports: null
---
addressType: IPv4
apiVersion: discovery.k8s.io/v1
endpoints:
- addresses:
  - 192.0.2.10
  conditions:
    ready: true
kind: EndpointSlice
metadata:
  annotations:
    inference.llmkube.dev/host-status: '{"version":1,"server":"5ca60c7fa3bd7ce1"}'
  labels:
    endpointslice.kubernetes.io/managed-by: inference.llmkube.dev
    inference.llmkube.dev/host: mac
    inference.llmkube.dev/service: studio
    kubernetes.io/service-name: studio
  managedFields:
  - apiVersion: discovery.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1: '{"f:addressType":{},"f:endpoints":{},"f:metadata":{"f:annotations":{".":{},"f:inference.llmkube.dev/host-status":{}},"f:labels":{".":{},"f:endpointslice.kubernetes.io/managed-by":{},"f:inference.llmkube.dev/host":{},"f:inference.llmkube.dev/service":{},"f:kubernetes.io/service-name":{}},"f:ownerReferences":{".":{},"k:{\"uid\":\"91cc56f4-34e1-484c-9f83-c3464f977466\"}":{}}},"f:ports":{}}'
    manager: llmkube
    operation: Update
    time: "2026-12-25T17:18:24Z"
  name: studio-metal-0
  namespace: default
  ownerReferences:
  - apiVersion: v1
    kind: ConfigMap
    name: studio-metal
    uid: 91cc56f4-34e1-484c-9f83-c3464f977466
ports:
- name: http
  port: 44559
  protocol: TCP
