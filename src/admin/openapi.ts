import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { type Endpoint, type EndpointSpec, json } from './endpoint.js';
import { VERSION } from './metrics.js';
import { roleFor } from './roles.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;

const COMPONENTS = '#/components/schemas';
const METHODS = /^(?:GET|PUT|POST|DELETE|OPTIONS|PATCH|TRACE)$/;

const problem = z.looseObject({ title: z.string(), status: z.int(), reason: z.string(), detail: z.string() });

const FAILURE = {
  description: 'A refusal or a failure. `reason` says which.',
  content: { 'application/problem+json': { schema: { $ref: `${COMPONENTS}/Problem` } } },
};

/** `POST /v1/sales/:name/pause` is `postSalesNamePause`. */
const operationIdOf = ({ method, path }: EndpointSpec) =>
  method.toLowerCase() +
  path.replace(/^\/v1\b/, '').replace(/[^A-Za-z\d]+(.?)/g, (_separator, first: string) => first.toUpperCase());

/** An OpenAPI 3.1 document, whose schemas are JSON Schema 2020-12. */
class OpenApiDocument {
  readonly #paths: Record<string, Record<string, object>> = {};
  readonly #schemas: Record<string, JsonSchema> = {};

  constructor(routes: readonly EndpointSpec[]) {
    this.#schemas.Problem = this.#convert(problem, 'output', 'Problem');
    for (const route of routes.filter(({ method }) => METHODS.test(method))) {
      const path = route.path.replace(/:(\w+)/g, '{$1}');
      // Of several routes with one method and path, the first serves.
      this.#paths[path] = { [route.method.toLowerCase()]: this.#operationOf(route), ...this.#paths[path] };
    }
  }

  toJSON() {
    return {
      openapi: '3.1.0',
      info: { title: 'Sluice admin API', version: VERSION },
      paths: this.#paths,
      components: { schemas: this.#schemas, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    };
  }

  #operationOf(route: EndpointSpec) {
    const { summary, answer, answerType = 'application/json', statuses = [200], isOpen } = route;
    const operationId = operationIdOf(route);
    const content = { [answerType]: { schema: answer ? this.#convert(answer, 'output', `${operationId}Answer`) : {} } };
    const answers = statuses.map((status) => [status, { description: STATUS_CODES[status], content }]);
    return {
      ...{ operationId, summary },
      ...(isOpen ? { security: [] } : { security: [{ token: [] }], 'x-role': roleFor(route) }),
      parameters: this.#parametersOf(route, operationId),
      requestBody: this.#bodyOf(route, operationId),
      responses: { ...Object.fromEntries(answers), default: FAILURE },
    };
  }

  #parametersOf({ path, query, headers = [] }: EndpointSpec, operationId: string) {
    const text = { type: 'string' };
    const { properties = {}, required = [] } = query ? this.#convert(query, 'input', `${operationId}Query`) : {};
    return [
      ...[...path.matchAll(/:(\w+)/g)].map(([, name]) => ({ name, in: 'path', required: true, schema: text })),
      ...Object.entries(properties).map(([name, schema]) => ({
        name,
        in: 'query',
        required: required.includes(name),
        schema,
      })),
      ...headers.map((name) => ({ name, in: 'header', required: false, schema: text })),
    ];
  }

  #bodyOf({ body, textTypes = [] }: EndpointSpec, operationId: string) {
    if (!body) return undefined;
    const texts = textTypes.map((type) => [type, { schema: { type: 'string' } }]);
    const schema = this.#convert(body, 'input', `${operationId}Body`);
    // A missing body counts as an empty object.
    const required = !z.safeParse(body, {}).success;
    return { required, content: { 'application/json': { schema }, ...Object.fromEntries(texts) } };
  }

  /** A schema's references start from its own root, so one that has any also becomes the component `name`. */
  #convert(schema: z.ZodType, io: 'input' | 'output', name: string): JsonSchema {
    const { $schema: _dialect, ...converted } = z.toJSONSchema(schema, { io, unrepresentable: 'any' });
    const text = JSON.stringify(converted);
    const rebased = text.replaceAll('"$ref":"#', `"$ref":"${COMPONENTS}/${name}`);
    if (rebased !== text) this.#schemas[name] ??= JSON.parse(rebased);
    return JSON.parse(rebased);
  }
}

/** `routes` gives all that the admin port serves at the moment, this route included. */
export const openApiEndpoint = (routes: () => readonly EndpointSpec[]): Endpoint => ({
  method: 'GET',
  path: '/v1/openapi.json',
  summary: 'This document',
  answer: z.looseObject({ openapi: z.string(), paths: z.record(z.string(), z.unknown()) }),
  respond: async () => json(200, new OpenApiDocument(routes())),
});
