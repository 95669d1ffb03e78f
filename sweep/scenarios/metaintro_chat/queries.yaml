# What job seekers type, by archetype. `aspects` are what each query names.
format: 1
archetypes:
  keywords:
    - id: python-berlin
      text: python berlin
      aspects: {technology: Python, location: Berlin}
    - id: remote-rust
      text: remote rust jobs
      aspects: {technology: Rust, work_mode: remote}
  exacting:
    - id: senior-java
      text: Senior Java engineer in Toronto, hybrid only
      aspects: {seniority: senior, technology: Java, location: Toronto, work_mode: hybrid}
    - id: junior-sql
      text: A junior SQL role, on-site in Nairobi
      aspects: {seniority: junior, technology: SQL, location: Nairobi, work_mode: on-site}
  conversational:
    - id: no-commute
      text: I am tired of commuting. Is there anything remote for a mid-level JavaScript person?
      aspects: {seniority: mid-level, technology: JavaScript, work_mode: remote}
    - id: moving
      text: We move to Singapore in spring and I mostly do Kubernetes. What could I apply for?
      aspects: {technology: Kubernetes, location: Singapore}
  open:
    - id: lisbon
      text: What is going in Lisbon?
      aspects: {location: Lisbon}
    - id: first-job
      text: Show me junior positions, ideally hybrid
      aspects: {seniority: junior, work_mode: hybrid}
