{{- $roles := dict "serve" 1 }}
{{- if .Values.workers }}{{ $roles = dict "serve" .Values.servers "worker" .Values.workers }}{{ end }}
{{- range $role, $replicas := $roles }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  replicas: {{ $replicas }}
  {{- if not $.Values.workers }}
  # Only one server can use the volume.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: coroner
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels: *labels
      annotations:
        checksum/settings: {{ $.Values.settings | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $.Release.Name }}
      automountServiceAccountToken: {{ not (empty $.Values.readNamespaces) }}
      # A service named coroner-… would give variables that read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coroner
          image: {{ required "set image" $.Values.image | quote }}
          args: [{{ $role }}, --listen, "0.0.0.0:8080", --config, /etc/coroner/coroner.toml]
          envFrom:
            - secretRef: { name: {{ required "set secret" $.Values.secret | quote }} }
          ports: [{ name: http, containerPort: 8080 }]
          # Not /readyz: a server with no worker must still take alerts.
          readinessProbe: { httpGet: { path: /healthz, port: http } }
          livenessProbe: { httpGet: { path: /healthz, port: http }, initialDelaySeconds: 60 }
          resources: {{ toJson $.Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/coroner }
            - { name: data, mountPath: /var/lib/coroner }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: {{ $.Release.Name }} } }
        - { name: scratch, emptyDir: {} }
        {{- if $.Values.workers }}
        - { name: data, emptyDir: {} }
        {{- else }}
        - { name: data, persistentVolumeClaim: { claimName: {{ $.Release.Name }} } }
        {{- end }}
{{- end }}
