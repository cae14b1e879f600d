# For something to call: python -m http.server 9000 --bind 127.0.0.1 --directory billing
openapi: 3.1.0
info: { title: Billing, version: "1" }
paths:
  /invoices/{number}:
    get:
      operationId: getInvoice
      summary: Get one invoice, with its total and state
      parameters:
        - name: number
          in: path
          required: true
          description: The invoice's number, such as 1.
          schema: { type: integer }
      responses:
        "200": { description: The invoice. }
