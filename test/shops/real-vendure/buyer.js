import { Browser } from '../recipe.js';

/** A storefront's calls to the Shop API, with the session in a cookie or in a bearer token. */
export class Buyer extends Browser {
  #token;
  #line;

  constructor(site, number) {
    super(site);
    this.email = `buyer${number}@example.com`;
    this.usesBearer = number % 2 === 0;
  }

  async #mutate(call, fields = 'id state') {
    if (this.usesBearer) this.cookies.clear();
    const query = `mutation { ${call} { ... on Order { ${fields} } ... on ErrorResult { errorCode message } } }`;
    const headers = this.usesBearer && this.#token ? { authorization: `Bearer ${this.#token}` } : {};
    const answer = await this.send('/shop-api', { json: { query }, headers });
    this.#token = answer.headers['vendure-auth-token'] ?? this.#token;
    if (answer.json.errors) throw new Error(`${call}: ${answer.text}`);
    return Object.values(answer.json.data)[0];
  }

  get hasLine() {
    return this.#line !== undefined;
  }

  async add(variant) {
    const { lines } = await this.#mutate(`addItemToOrder(productVariantId: ${variant}, quantity: 1)`, 'lines { id }');
    this.#line = lines?.[0].id;
  }

  async setQuantity(quantity) {
    await this.#mutate('transitionOrderToState(state: "AddingItems")');
    await this.#mutate(`adjustOrderLine(orderLineId: ${this.#line}, quantity: ${quantity})`);
  }

  async reachLastStep() {
    await this.#mutate(`setCustomerForOrder(input: { emailAddress: "${this.email}", firstName: "A", lastName: "B" })`);
    await this.#mutate('setOrderShippingAddress(input: { streetLine1: "1 High Street", countryCode: "IE" })');
    await this.#mutate('setOrderShippingMethod(shippingMethodId: [1])');
    await this.#mutate('transitionOrderToState(state: "ArrangingPayment")');
  }

  async pay() {
    const { state } = await this.#mutate('addPaymentToOrder(input: { method: "card", metadata: {} })');
    this.hasPaid = state === 'PaymentSettled';
  }
}
