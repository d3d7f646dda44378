# Put this beside the specs. After each sync it sends every pod its rolloutPolicy.checks,
# and a failure marks the sync as failed.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: llmkube-verify
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: llmkube-verify
rules:
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods, services, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  # For servers with an API key, add get on its Secret, with resourceNames.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: llmkube-verify
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: llmkube-verify}
subjects:
  - {kind: ServiceAccount, name: llmkube-verify}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: llmkube-verify
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: llmkube-verify
      restartPolicy: Never
      containers:
        - name: verify
          image: registry.example/llmkube:v1
          args: [rollout, verify, --timeout, 30m]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
