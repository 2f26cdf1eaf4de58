# List prices of EBS in US dollars a month. For your own region or discount, edit a copy and pass it
# to --ebs-prices. A type that is not listed gets no estimate.
region: us-east-1
date: "2024-07"
types:
  gp3: { per_gib: 0.08, per_iops: 0.005, free_iops: 3000, per_throughput: 0.04, free_throughput: 125 }
  gp2: { per_gib: 0.10 }
  io1: { per_gib: 0.125, per_iops: 0.065 }
  io2: { per_gib: 0.125, per_iops: 0.065 }
  st1: { per_gib: 0.045 }
  sc1: { per_gib: 0.015 }
  standard: { per_gib: 0.05 }
