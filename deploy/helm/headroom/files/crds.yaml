# Made by `headroom policies crds`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: growthpolicies.headroom.io
spec:
  group: headroom.io
  names:
    categories:
    - headroom
    kind: GrowthPolicy
    plural: growthpolicies
    singular: growthpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .spec.maxSize
      name: Max-Size
      priority: 0
      type: string
    - jsonPath: .status.volumes
      name: Volumes
      priority: 0
      type: integer
    - jsonPath: .status.held
      name: Held
      priority: 0
      type: integer
    - jsonPath: .status.summary
      name: Status
      priority: 0
      type: string
    - jsonPath: .status.lastGrowth.time
      name: Last-Growth
      priority: 0
      type: date
    - jsonPath: .status.lastGrowth.volume
      name: Grown
      priority: 1
      type: string
    - jsonPath: .status.lastGrowth.size
      name: To
      priority: 1
      type: string
    - jsonPath: .status.overridden
      name: Overridden
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A standing rule under which Headroom grows volumes before they fill.
        properties:
          spec:
            description: Which volumes grow by themselves, when, and how far.
            properties:
              clusters:
                description: Only the StatefulSets, operators' resources and lone claims with these names.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              inodesThresholdPercent:
                description: The same for inodes. The default is 90.
                maximum: 90
                minimum: 10
                type: integer
              maxSize:
                description: The largest size to which each claim is grown, such as 2Ti.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size above zero with a unit, such as 500Gi or 2Ti
                  rule: >-
                    self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') &&
                    double(self.find('[0-9.]+')) > 0.0
              maxStep:
                description: The largest step, such as 500Gi or 50%.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size such as 20Gi, or a whole percentage such as 10%
                  rule: >-
                    self.matches('^[1-9][0-9]{0,2}%$') ||
                    (self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && double(self.find('[0-9.]+')) > 0.0)
              minStep:
                description: The least step, such as 20Gi or 10%.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size such as 20Gi, or a whole percentage such as 10%
                  rule: >-
                    self.matches('^[1-9][0-9]{0,2}%$') ||
                    (self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && double(self.find('[0-9.]+')) > 0.0)
              mode:
                default: Grow
                description: Grow, or Recommend, which only reports what it would do.
                enum:
                - Grow
                - Recommend
                type: string
              monthlyBudgetUsd:
                description: >-
                  The most that the growths of any 30 days may add to the monthly bill, in US
                  dollars. Only EBS disks have a price, and no other grows under a budget.
                minimum: 0
                type: number
              selector:
                description: >-
                  Labels of the StatefulSet, the operator's resource, or the claim that belongs
                  to neither. Unset means all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there, with these values.
                    maxProperties: 32
                    type: object
                type: object
              stepLasts:
                description: How long a step should last at the volume's rate of growth, such as 36h or 7d.
                maxLength: 8
                type: string
                x-kubernetes-validations:
                - message: must be whole hours or days up to a year, such as 36h or 7d
                  rule: "self.matches('^[1-9][0-9]*[hd]$') && double(self.find('[0-9.]+')) * (self.endsWith('d') ? 24.0 : 1.0) <= 8760.0"
              storageClasses:
                description: Only the volumes with a claim of one of these StorageClasses.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              thresholdPercent:
                description: >-
                  A volume grows when its fullest claim is this full, or sooner if it fills fast.
                  On EBS a burst may first go up to 6 points further. The default is 90.
                maximum: 90
                minimum: 10
                type: integer
              volumes:
                description: Only the volumes with these names, as `kubectl headroom list` shows them.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              window:
                description: Growth that is not urgent waits for these hours.
                properties:
                  days:
                    description: The days on which it opens. Unset means every day.
                    items:
                      enum:
                      - Mon
                      - Tue
                      - Wed
                      - Thu
                      - Fri
                      - Sat
                      - Sun
                      type: string
                    maxItems: 7
                    minItems: 1
                    type: array
                  end:
                    description: When it closes. A time before the start is on the next day.
                    maxLength: 8
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time of day such as 02:30
                      rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                  start:
                    description: When it opens, such as "02:00".
                    maxLength: 8
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time of day such as 02:30
                      rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                  timeZone:
                    description: Such as Europe/Berlin. The default is UTC.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time zone such as Europe/Berlin
                      rule: self != '' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                required:
                - start
                - end
                type: object
                x-kubernetes-validations:
                - message: start and end must differ
                  rule: self.start != self.end
            required:
            - maxSize
            type: object
            x-kubernetes-validations:
            - message: minStep must not be above maxStep
              rule: "!(has(self.minStep) && has(self.maxStep) && self.minStep.matches('^[1-9][0-9]{0,2}%$') && self.maxStep.matches('^[1-9][0-9]{0,2}%$')) || double(self.minStep.find('[0-9.]+')) <= double(self.maxStep.find('[0-9.]+'))"
            - message: minStep must not be above maxStep
              rule: "!(has(self.minStep) && has(self.maxStep) && self.minStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && self.maxStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$')) || double(self.minStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.minStep.find('[A-Za-z]+')] <= double(self.maxStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.maxStep.find('[A-Za-z]+')]"
            - message: minStep must not be above maxSize
              rule: "!(has(self.minStep) && has(self.maxSize) && self.minStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && self.maxSize.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$')) || double(self.minStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.minStep.find('[A-Za-z]+')] <= double(self.maxSize.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.maxSize.find('[A-Za-z]+')]"
          status:
            description: What the policy covers, what it last did and what holds it back.
            properties:
              attention:
                description: >-
                  Up to ten volumes that are held back, near their cap or recommended to grow,
                  the gravest first.
                items:
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    volume:
                      type: string
                  required:
                  - volume
                  - reason
                  - message
                  type: object
                type: array
              conditions:
                description: Ready is true if Headroom can use the policy.
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              held:
                description: How many of its volumes something holds back.
                minimum: 0
                type: integer
              lastGrowth:
                description: The latest growth that it asked for.
                properties:
                  plan:
                    description: The plan's id, for `kubectl headroom plan`.
                    type: string
                  size:
                    type: string
                  time:
                    type: string
                  volume:
                    type: string
                required:
                - time
                - volume
                - size
                - plan
                type: object
              observedGeneration:
                type: integer
              overridden:
                description: How many more it matches, for which another policy wins.
                minimum: 0
                type: integer
              spentUsd:
                description: What its growths of the last 30 days add to the monthly bill, in US dollars.
                type: number
              summary:
                description: The first entry of attention in a few words, or OK.
                type: string
              updateTime:
                description: When this was written. It is written only when something has changed.
                type: string
              volumes:
                description: How many volumes go by this policy.
                minimum: 0
                type: integer
            required:
            - observedGeneration
            - updateTime
            - volumes
            - overridden
            - held
            - summary
            - attention
            - spentUsd
            - conditions
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: clustergrowthpolicies.headroom.io
spec:
  group: headroom.io
  names:
    categories:
    - headroom
    kind: ClusterGrowthPolicy
    plural: clustergrowthpolicies
    singular: clustergrowthpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .spec.maxSize
      name: Max-Size
      priority: 0
      type: string
    - jsonPath: .status.volumes
      name: Volumes
      priority: 0
      type: integer
    - jsonPath: .status.held
      name: Held
      priority: 0
      type: integer
    - jsonPath: .status.summary
      name: Status
      priority: 0
      type: string
    - jsonPath: .status.lastGrowth.time
      name: Last-Growth
      priority: 0
      type: date
    - jsonPath: .status.lastGrowth.volume
      name: Grown
      priority: 1
      type: string
    - jsonPath: .status.lastGrowth.size
      name: To
      priority: 1
      type: string
    - jsonPath: .status.overridden
      name: Overridden
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A standing rule under which Headroom grows volumes before they fill.
        properties:
          spec:
            description: Which volumes grow by themselves, when, and how far.
            properties:
              clusters:
                description: Only the StatefulSets, operators' resources and lone claims with these names.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              enforced:
                description: >-
                  Makes maxSize and monthlyBudgetUsd bind even the volumes for which another
                  policy wins.
                type: boolean
              inodesThresholdPercent:
                description: The same for inodes. The default is 90.
                maximum: 90
                minimum: 10
                type: integer
              maxSize:
                description: The largest size to which each claim is grown, such as 2Ti.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size above zero with a unit, such as 500Gi or 2Ti
                  rule: >-
                    self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') &&
                    double(self.find('[0-9.]+')) > 0.0
              maxStep:
                description: The largest step, such as 500Gi or 50%.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size such as 20Gi, or a whole percentage such as 10%
                  rule: >-
                    self.matches('^[1-9][0-9]{0,2}%$') ||
                    (self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && double(self.find('[0-9.]+')) > 0.0)
              minStep:
                description: The least step, such as 20Gi or 10%.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size such as 20Gi, or a whole percentage such as 10%
                  rule: >-
                    self.matches('^[1-9][0-9]{0,2}%$') ||
                    (self.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && double(self.find('[0-9.]+')) > 0.0)
              mode:
                default: Grow
                description: Grow, or Recommend, which only reports what it would do.
                enum:
                - Grow
                - Recommend
                type: string
              monthlyBudgetUsd:
                description: >-
                  The most that the growths of any 30 days may add to the monthly bill, in US
                  dollars. Only EBS disks have a price, and no other grows under a budget.
                minimum: 0
                type: number
              namespaceSelector:
                description: Labels of the namespace. Unset means all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there, with these values.
                    maxProperties: 32
                    type: object
                type: object
              selector:
                description: >-
                  Labels of the StatefulSet, the operator's resource, or the claim that belongs
                  to neither. Unset means all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be there, with these values.
                    maxProperties: 32
                    type: object
                type: object
              stepLasts:
                description: How long a step should last at the volume's rate of growth, such as 36h or 7d.
                maxLength: 8
                type: string
                x-kubernetes-validations:
                - message: must be whole hours or days up to a year, such as 36h or 7d
                  rule: "self.matches('^[1-9][0-9]*[hd]$') && double(self.find('[0-9.]+')) * (self.endsWith('d') ? 24.0 : 1.0) <= 8760.0"
              storageClasses:
                description: Only the volumes with a claim of one of these StorageClasses.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              thresholdPercent:
                description: >-
                  A volume grows when its fullest claim is this full, or sooner if it fills fast.
                  On EBS a burst may first go up to 6 points further. The default is 90.
                maximum: 90
                minimum: 10
                type: integer
              volumes:
                description: Only the volumes with these names, as `kubectl headroom list` shows them.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              window:
                description: Growth that is not urgent waits for these hours.
                properties:
                  days:
                    description: The days on which it opens. Unset means every day.
                    items:
                      enum:
                      - Mon
                      - Tue
                      - Wed
                      - Thu
                      - Fri
                      - Sat
                      - Sun
                      type: string
                    maxItems: 7
                    minItems: 1
                    type: array
                  end:
                    description: When it closes. A time before the start is on the next day.
                    maxLength: 8
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time of day such as 02:30
                      rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                  start:
                    description: When it opens, such as "02:00".
                    maxLength: 8
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time of day such as 02:30
                      rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                  timeZone:
                    description: Such as Europe/Berlin. The default is UTC.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time zone such as Europe/Berlin
                      rule: self != '' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                required:
                - start
                - end
                type: object
                x-kubernetes-validations:
                - message: start and end must differ
                  rule: self.start != self.end
            required:
            - maxSize
            type: object
            x-kubernetes-validations:
            - message: minStep must not be above maxStep
              rule: "!(has(self.minStep) && has(self.maxStep) && self.minStep.matches('^[1-9][0-9]{0,2}%$') && self.maxStep.matches('^[1-9][0-9]{0,2}%$')) || double(self.minStep.find('[0-9.]+')) <= double(self.maxStep.find('[0-9.]+'))"
            - message: minStep must not be above maxStep
              rule: "!(has(self.minStep) && has(self.maxStep) && self.minStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && self.maxStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$')) || double(self.minStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.minStep.find('[A-Za-z]+')] <= double(self.maxStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.maxStep.find('[A-Za-z]+')]"
            - message: minStep must not be above maxSize
              rule: "!(has(self.minStep) && has(self.maxSize) && self.minStep.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$') && self.maxSize.matches('^[0-9]{1,12}([.][0-9]{1,6})?[MGTPE]i?$')) || double(self.minStep.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.minStep.find('[A-Za-z]+')] <= double(self.maxSize.find('[0-9.]+')) * {'M': 1e6, 'G': 1e9, 'T': 1e12, 'P': 1e15, 'E': 1e18, 'Mi': 1048576.0, 'Gi': 1073741824.0, 'Ti': 1099511627776.0, 'Pi': 1125899906842624.0, 'Ei': 1152921504606846976.0}[self.maxSize.find('[A-Za-z]+')]"
          status:
            description: What the policy covers, what it last did and what holds it back.
            properties:
              attention:
                description: >-
                  Up to ten volumes that are held back, near their cap or recommended to grow,
                  the gravest first.
                items:
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    volume:
                      type: string
                  required:
                  - volume
                  - reason
                  - message
                  type: object
                type: array
              conditions:
                description: Ready is true if Headroom can use the policy.
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
              held:
                description: How many of its volumes something holds back.
                minimum: 0
                type: integer
              lastGrowth:
                description: The latest growth that it asked for.
                properties:
                  plan:
                    description: The plan's id, for `kubectl headroom plan`.
                    type: string
                  size:
                    type: string
                  time:
                    type: string
                  volume:
                    type: string
                required:
                - time
                - volume
                - size
                - plan
                type: object
              observedGeneration:
                type: integer
              overridden:
                description: How many more it matches, for which another policy wins.
                minimum: 0
                type: integer
              spentUsd:
                description: What its growths of the last 30 days add to the monthly bill, in US dollars.
                type: number
              summary:
                description: The first entry of attention in a few words, or OK.
                type: string
              updateTime:
                description: When this was written. It is written only when something has changed.
                type: string
              volumes:
                description: How many volumes go by this policy.
                minimum: 0
                type: integer
            required:
            - observedGeneration
            - updateTime
            - volumes
            - overridden
            - held
            - summary
            - attention
            - spentUsd
            - conditions
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
