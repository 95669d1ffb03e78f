# Made-up job seekers. `onboarding` holds their answers to the chat's opening questions, in order.
format: 1
profiles:
  - id: graduate
    label: Recent graduate
    detail: Has a degree and one internship, and does not know the usual job titles yet.
    onboarding:
      - I finished a computer science degree this summer.
      - A team that reviews my code and has time to teach.
      - Right away.
  - id: switcher
    label: Career switcher
    detail: Taught for eight years, then retrained. Experienced, but not in this trade.
    onboarding:
      - I teach mathematics, and have spent a year learning to program.
      - An employer who counts my earlier career for something.
      - When the school year ends.
  - id: specialist
    label: Employed specialist
    detail: Is in no hurry, and leaves at the first page of poor matches.
    onboarding:
      - I have run payment systems for twelve years.
      - Hard technical problems, with no managing of people.
      - After three months' notice.
  - id: returner
    label: Returning carer
    detail: Comes back after four years away, and needs hours that can be planned.
    onboarding:
      - I was a backend developer until I took time off to care for a relative.
      - Predictable hours and no night shifts.
      - In about a month.
  - id: relocator
    label: Moving abroad
    detail: Is open to several countries, and depends on the employer for a visa.
    onboarding:
      - I build data pipelines for a logistics firm.
      - Visa sponsorship, and English as the working language.
      - As soon as the paperwork allows.
