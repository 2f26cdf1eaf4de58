# The built-in sources. docs/sources.md describes the format.
# A tool that drives another stands before it: the first one that an object has is where the size is changed.
sources:
  # On a 409 or 422, force deletes the object in the background and creates it again.
  - name: Flux Kustomization
    marks:
      - label: kustomize.toolkit.fluxcd.io/name
      - manager: kustomize-controller
    # Kubernetes refuses a smaller claim and any other template. A PersistentVolume or a resource takes either.
    next_apply: &plain {claim: fail, persistent_volume: revert, statefulset: fail, resource: revert}
    deletes_if:
      - {annotation: kustomize.toolkit.fluxcd.io/force, value: enabled}
      - {label: kustomize.toolkit.fluxcd.io/force, value: enabled}
    ignores_if:
      - {annotation: kustomize.toolkit.fluxcd.io/ssa, value: IfNotPresent}
      - {label: kustomize.toolkit.fluxcd.io/ssa, value: IfNotPresent}
    settings:
      api_version: kustomize.toolkit.fluxcd.io/v1
      resource: kustomizations
      name: [{label: kustomize.toolkit.fluxcd.io/name}]
      namespace: [{label: kustomize.toolkit.fluxcd.io/namespace}]
      deletes_if: [{field: spec.force, value: true}]
    deletes_only_if_refused: true
    continuous: true
    place: in Git
    suspend: suspend the sync
    resume: resume the sync

  # Its force is Helm's, which is a PUT and deletes nothing. Its remedy for a failed upgrade can.
  - name: Flux HelmRelease
    marks:
      - label: helm.toolkit.fluxcd.io/name
      - manager: helm-controller
    next_apply: *plain
    settings:
      api_version: helm.toolkit.fluxcd.io/v2
      resource: helmreleases
      name: [{label: helm.toolkit.fluxcd.io/name}]
      namespace: [{label: helm.toolkit.fluxcd.io/namespace}]
      deletes_if: [{field: spec.upgrade.remediation.strategy, value: uninstall}]
    continuous: true
    place: in Git
    suspend: suspend the sync
    resume: resume the sync

  # Replace=true alone is a PUT. Force=true deletes, with or without it.
  - name: Argo CD
    marks:
      - annotation: argocd.argoproj.io/tracking-id
      - label: argocd.argoproj.io/instance
      - manager: argocd-controller
      - manager: argocd-application-controller
    next_apply: *plain
    deletes_if: [{annotation: argocd.argoproj.io/sync-options, value: Force=true}]
    settings:
      api_version: argoproj.io/v1alpha1
      resource: applications
      name:
        - annotation: argocd.argoproj.io/tracking-id
        - label: argocd.argoproj.io/instance
        # The default before Argo CD 3.
        - label: app.kubernetes.io/instance
      default_namespace: argocd
      deletes_if: [{field: spec.syncPolicy.syncOptions, value: Force=true}]
      # Argo CD documents Force=true for objects only, and often runs in another Kubernetes.
      refuse_if_unread: false
    continuous: true
    place: in Git
    suspend: suspend the sync
    resume: resume the sync

  - name: Config Sync
    marks:
      - {annotation: configmanagement.gke.io/managed, value: enabled}
      - manager: configsync.gke.io
    next_apply: *plain
    continuous: true
    place: in Git
    suspend: suspend the sync
    resume: resume the sync

  # It runs Helm, and its force is Helm's.
  - name: Fleet
    marks:
      - manager: fleetagent
    next_apply: *plain
    continuous: true
    place: in Git
    suspend: suspend the sync
    resume: resume the sync

  # kapp-controller runs it every few seconds, and leaves the same marks as a person does.
  - name: kapp
    marks:
      - annotation: kapp.k14s.io/identity
      - manager: kapp
    next_apply: *plain
    deletes_if:
      - {annotation: kapp.k14s.io/update-strategy, value: fallback-on-replace}
      - {annotation: kapp.k14s.io/update-strategy, value: always-replace}
    continuous: true
    place: in the app's manifests
    suspend: pause the app
    resume: deploy it again

  # provider-helm is Helm.
  - name: Crossplane
    marks:
      - manager: provider-kubernetes/*
      - manager: crossplane-kubernetes-provider
    next_apply: *plain
    continuous: true
    place: in the Object or what composes it
    suspend: pause the Object
    resume: unpause it

  # It overwrites its Prometheus and Alertmanager within 15 minutes, and cannot be suspended.
  - name: OpenShift monitoring
    marks:
      - {label: app.kubernetes.io/managed-by, value: cluster-monitoring-operator}
    next_apply: *plain
    continuous: true
    place: in the ConfigMap cluster-monitoring-config or user-workload-monitoring-config

  # The syncer copies the virtual claim's request to the host's claim at every change.
  - name: vCluster
    marks:
      - label: vcluster.loft.sh/managed-by
    next_apply: *plain
    continuous: true
    place: in the claim inside the virtual cluster

  # The syncer creates the host's claim and never updates it.
  - name: k3k
    marks:
      - label: k3k.io/clusterName
    next_apply: {claim: ignore, persistent_volume: ignore, statefulset: ignore, resource: ignore}
    place: in the claim inside the virtual cluster

  # The typed resources of the kubernetes provider. It plans to destroy a claim that is larger than configured.
  - name: Terraform or OpenTofu
    marks:
      - manager: HashiCorp
    next_apply: {claim: delete, persistent_volume: revert, statefulset: ignore, resource: revert}
    place: in the configuration
    suspend: hold off every apply
    resume: apply

  - name: Terraform's kubernetes_manifest
    marks:
      - manager: Terraform
    next_apply: *plain
    place: in the configuration
    suspend: hold off every apply
    resume: apply

  - name: Terraform's helm_release
    marks:
      - manager: terraform-provider-helm*
    next_apply: *plain
    place: in the configuration
    suspend: hold off every apply
    resume: apply

  # It replaces a StatefulSet whose template differs between its program and its state.
  - name: Pulumi
    marks:
      - manager: pulumi-kubernetes*
      - manager: pulumi-resource-kubernetes
      - {label: app.kubernetes.io/managed-by, value: pulumi}
    next_apply: {claim: fail, persistent_volume: revert, statefulset: delete, resource: revert}
    place: in the program
    suspend: hold off every update
    resume: refresh the stack, and update it only if the preview replaces nothing

  - name: Helm
    marks:
      - annotation: meta.helm.sh/release-name
      - {label: app.kubernetes.io/managed-by, value: Helm}
      - manager: helm
    named_by: [{annotation: meta.helm.sh/release-namespace}, {annotation: meta.helm.sh/release-name}]
    next_apply: *plain
    place: in the release's values
    suspend: hold off upgrades
    resume: upgrade, and never roll back to a revision with the old size

  - name: kubectl apply
    marks:
      - manager: kubectl-client-side-apply
      - manager: kubectl
    next_apply: *plain
    place: in the manifest
    suspend: hold off every apply
    resume: apply

  - name: the field manager
    fallback: true
    next_apply: *plain
    place: in what it applies
    suspend: hold off every apply
    resume: apply
