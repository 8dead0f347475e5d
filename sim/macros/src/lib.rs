//! The `#[rerace::test]` attribute. Use it through the `rerace` crate.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ItemFn, Lit, Meta, MetaNameValue, Token};

/// Runs a function as a simulation, once for each seed, in an ordinary `cargo test`.
///
/// The function may be `async`, may take a `Sim`, and returns `()` or a `Result`. Each `key = value` argument calls
/// the method of that name on `Scenario`, as in `#[rerace::test(seeds = 1000)]`. A tuple gives several arguments.
///
/// `flavor`, `worker_threads` and `start_paused` mean what they do to `#[tokio::test]`. With `#[should_panic]`,
/// every seed must panic so.
#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(options, function).unwrap_or_else(|error| error.into_compile_error().into())
}

fn expand(options: TokenStream, function: TokenStream) -> syn::Result<TokenStream> {
    let options = Punctuated::<MetaNameValue, Token![,]>::parse_terminated.parse(options)?;
    let ItemFn { mut attrs, vis, sig, block } = syn::parse(function)?;
    if !sig.generics.params.is_empty() {
        return Err(Error::new_spanned(&sig.generics, "a simulation test cannot be generic"));
    }
    let name = &sig.ident;
    let call = match sig.inputs.len() {
        0 => quote!(|_| #name()),
        1 => quote!(#name),
        _ => return Err(Error::new_spanned(&sig.inputs, "a simulation test takes no argument, or one `Sim`")),
    };
    let constructor = if sig.asyncness.is_some() { quote!(new) } else { quote!(blocking) };
    check_start_paused(&options)?;
    let options = options.iter().map(|MetaNameValue { path, value, .. }| match value {
        // The method exists only if the user's crate has turned on tokio's `test-util` feature.
        _ if path.is_ident("start_paused") => quote!(.configure_runtime(|builder| { builder.#path(#value); })),
        Expr::Tuple(tuple) => {
            let arguments = &tuple.elems;
            quote!(.#path(#arguments))
        }
        _ => quote!(.#path(#value)),
    });
    // libtest would take any report of a failure for the panic.
    let should_panic = attrs.extract_if(.., |attribute| attribute.path().is_ident("should_panic"));
    let expected = should_panic.map(|attribute| expected_text(&attribute.meta)).collect::<syn::Result<Vec<_>>>()?;
    let text = syn::ext::IdentExt::unraw(name).to_string();
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attrs)*
        #vis fn #name() {
            #sig #block
            ::rerace::__register_test!(::core::concat!(::core::module_path!(), "::", #text));
            let path = ::core::concat!(::core::module_path!(), "::", #text).replace("::", "/");
            ::rerace::Scenario::#constructor(path, #call) #(#options)* #(.should_panic(#expected))* .__test_registered();
        }
    }
    .into())
}

/// The text in any of the three forms of `#[should_panic]`.
fn expected_text(attribute: &Meta) -> syn::Result<Expr> {
    match attribute {
        Meta::Path(_) => Ok(syn::parse_quote!("")),
        Meta::NameValue(pair) => Ok(pair.value.clone()),
        Meta::List(list) => match list.parse_args::<MetaNameValue>() {
            Ok(pair) if pair.path.is_ident("expected") => Ok(pair.value),
            _ => Err(Error::new_spanned(list, "write #[should_panic] or #[should_panic(expected = \"text\")]")),
        },
    }
}

fn check_start_paused(options: &Punctuated<MetaNameValue, Token![,]>) -> syn::Result<()> {
    let literal = |name: &str| match &options.iter().find(|option| option.path.is_ident(name))?.value {
        Expr::Lit(literal) => Some(&literal.lit),
        _ => None,
    };
    match (literal("start_paused"), literal("flavor")) {
        (Some(Lit::Bool(paused)), Some(Lit::Str(flavor)))
            if paused.value && ["multi_thread", "any"].contains(&&*flavor.value()) =>
        {
            Err(Error::new_spanned(flavor, "start_paused needs the \"current_thread\" flavor"))
        }
        _ => Ok(()),
    }
}
