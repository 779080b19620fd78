domain: d
descriptors:
  - key: a
    rate_limit: { name: n, unit: second, requests_per_unit: 3 }
    descriptors:
      - { key: b, value: "x*y", rate_limit: { unit: month, requests_per_unit: 100 } }
  - { key: b, shadow_mode: true, rate_limit: { unit: minute, requests_per_unit: 0 } }
  - { key: c, rate_limit: { unit: hour, requests_per_unit: 4294967295, replaces: [{ name: n }] } }
  - { key: q, quota_mode: true, rate_limit: { unit: second, requests_per_unit: 9 } }
  - { key: u, rate_limit: { unlimited: true } }
