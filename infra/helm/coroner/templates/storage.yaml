apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  coroner.toml: {{ .Values.settings | quote }}
{{- if not .Values.workers }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: {{ .Values.storage }} } }
{{- end }}
